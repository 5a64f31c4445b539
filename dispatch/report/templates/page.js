// Draws the charts of a page, and adapts its tables to the width of the screen.
(() => {
  // The trace attributes that rendering.py replaces with indices into `sharedValues`.
  const SHARED_TRACE_KEYS = ["geojson", "locations", "text"];
  // Dragging or scrolling over a chart must scroll the page, so Plotly's own gestures are disabled.
  const PLOTLY_CONFIG = { responsive: true, displayModeBar: false, scrollZoom: false, showAxisDragHandles: false };
  const DEFAULT_LAYOUT = { showlegend: false, dragmode: false };

  /** Replace the indices in the choropleths among `traces` with the elements of `sharedValues`. */
  function restoreSharedValues(traces, sharedValues) {
    for (const trace of traces) {
      if (!("geojson" in trace)) continue;
      for (const key of SHARED_TRACE_KEYS) {
        if (key in trace) trace[key] = sharedValues[trace[key]];
      }
    }
  }

  /**
   * Connect the range input beside `container` to the steps of the Plotly `slider`.
   * The native input replaces Plotly's slider, which works poorly by touch and by keyboard.
   */
  function attachSlider(container, slider) {
    const input = container.parentNode.querySelector("input");
    const output = container.parentNode.querySelector("output");
    let isUpdatePending = false;
    input.max = slider.steps.length - 1;
    input.value = slider.active;
    output.value = slider.steps[slider.active].label;
    input.addEventListener("input", () => {
      output.value = slider.steps[input.value].label;
      if (isUpdatePending) return;
      isUpdatePending = true;
      requestAnimationFrame(() => {
        isUpdatePending = false;
        Plotly.update(container, ...slider.steps[input.value].args);
      });
    });
  }

  /** Make the SVG layers in `container` scalable, because printing gives Plotly no time to redraw them. */
  function makeChartScalable(container) {
    const layers = container.querySelectorAll(".main-svg");
    const width = layers[0].getAttribute("width");
    const height = layers[0].getAttribute("height");
    for (const layer of layers) layer.setAttribute("viewBox", `0 0 ${width} ${height}`);
    container.style.setProperty("--aspect-ratio", width / height);
    container.style.setProperty("--drawn-width", `${width}px`);
  }

  /** Prepare the chart in `container` for printing, and notify street_map.js that it was drawn. */
  function handleChartDrawn(container) {
    makeChartScalable(container);
    dispatchEvent(new CustomEvent("chartdrawn", { detail: container }));
  }

  /** Draw the Plotly `figure` in `container`. */
  async function drawChart(container, figure) {
    const { sliders, height, ...layout } = figure.layout;
    if (height) container.style.height = `${height}px`;
    await Plotly.newPlot(container, figure.data, { ...DEFAULT_LAYOUT, ...layout }, PLOTLY_CONFIG);
    handleChartDrawn(container);
    container.on("plotly_afterplot", () => handleChartDrawn(container));
    if (sliders) attachSlider(container, sliders[0]);
  }

  /** Draw the charts in page order, yielding after each so that the top of the page is readable immediately. */
  async function drawAllCharts() {
    const { sharedValues, figures } = JSON.parse(document.getElementById("chart-data").textContent);
    for (const [chartIndex, container] of document.querySelectorAll(".chart").entries()) {
      const figure = figures[chartIndex];
      restoreSharedValues(figure.data, sharedValues);
      await drawChart(container, figure);
      await new Promise((resolve) => setTimeout(resolve));
    }
    document.body.dataset.drawn = "all";
  }

  /** Show each row of the table in `container` as a card if the table would otherwise overflow. */
  function fitTable(container) {
    container.classList.remove("stacked");
    container.classList.toggle("stacked", container.scrollWidth > container.clientWidth);
  }

  /** Fit every table now, and again whenever its width changes. */
  function fitAllTables() {
    const lastWidths = new WeakMap();
    const observer = new ResizeObserver((entries) => {
      for (const { target, contentRect } of entries) {
        if (lastWidths.get(target) === contentRect.width) continue;
        lastWidths.set(target, contentRect.width);
        requestAnimationFrame(() => fitTable(target));
      }
    });
    for (const container of document.querySelectorAll(".table")) {
      fitTable(container);
      observer.observe(container);
    }
  }

  drawAllCharts();
  fitAllTables();
  addEventListener("beforeprint", () => {
    document.querySelector("footer details").open = true;
  });
})();
