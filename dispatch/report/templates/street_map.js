// Shows a street map under the maps. No tile is requested until the reader selects a checkbox.
(() => {
  // Tiles overlap slightly, so that no gap is visible between them.
  const TILE_SIZE = 1.004;

  const tiles = JSON.parse(document.getElementById("tiles").textContent);
  const checkboxes = [...document.querySelectorAll(".street-map input")];

  /** Create the SVG element `tagName` with `attributes`. */
  function createSvgElement(tagName, attributes) {
    const element = document.createElementNS("http://www.w3.org/2000/svg", tagName);
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    return element;
  }

  /** Create an SVG element with `attributes` that shows all tiles, in map coordinates from -1 to 1. */
  function createTileLayer(attributes = {}) {
    const layer = createSvgElement("svg", { class: "tile-layer", viewBox: "-1 -1 2 2", ...attributes });
    for (const { url, matrix } of tiles) {
      const image = createSvgElement("image", {
        href: url,
        width: TILE_SIZE,
        height: TILE_SIZE,
        transform: `matrix(${matrix})`,
      });
      image.addEventListener("error", () => document.body.classList.add("has-tile-error"));
      layer.append(image);
    }
    return layer;
  }

  /** Insert a tile layer over the background of each map in the Plotly `chart`, if the street map is enabled. */
  function addTileLayers(chart) {
    if (!checkboxes[0].checked) return;
    for (const background of chart.querySelectorAll(".geo .bg rect")) {
      const x = background.getAttribute("x");
      const y = background.getAttribute("y");
      const width = background.getAttribute("width");
      background.parentNode.querySelector(".tile-layer")?.remove();
      // The background also covers the footer below the map, but the map itself is square.
      background.after(createTileLayer({ x, y, width, height: width }));
    }
  }

  /** Show or hide the street map under all maps and the replay, according to `isEnabled`. */
  function setStreetMapEnabled(isEnabled) {
    for (const checkbox of checkboxes) checkbox.checked = isEnabled;
    document.body.classList.toggle("has-street-map", isEnabled);
    document.body.classList.remove("has-tile-error");
    for (const layer of document.querySelectorAll(".tile-layer")) layer.remove();
    for (const chart of document.querySelectorAll(".chart.map")) addTileLayers(chart);
    if (isEnabled) document.querySelector(".replay-map")?.before(createTileLayer());
    dispatchEvent(new Event("streetmapchange"));
  }

  for (const checkbox of checkboxes) {
    checkbox.addEventListener("change", () => setStreetMapEnabled(checkbox.checked));
  }
  addEventListener("chartdrawn", (event) => addTileLayers(event.detail));
})();
