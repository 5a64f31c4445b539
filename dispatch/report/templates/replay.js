// Animates the data that replay.py encodes. Map coordinates range from -1 to 1 on both axes, with north up.
(() => {
  /**
   * Times are in seconds since midnight. Positions are interleaved x and y map coordinates times `positionScale`.
   *
   * @typedef {object} ReplayData
   * @property {number} startS - The start of the replay.
   * @property {number} endS - The end of the replay.
   * @property {number[]} driverOffsets - The keyframes of driver i are those from driverOffsets[i] up to the next.
   * @property {string} times - The time of each keyframe, as base64 of float32.
   * @property {string} states - The state and the load of each keyframe, as base64 of uint8.
   * @property {string} positions - The position of each keyframe, as base64 of int16.
   * @property {string} unservedTimes - The sorted request times of the sampled unserved orders, encoded like `times`.
   * @property {string} unservedPositions - The origins of those orders, encoded like `positions`.
   * @property {number} positionScale - The number of position units per map unit.
   * @property {number} jitterRadius - The maximum offset of a marker from its cell's centre, in position units.
   * @property {boolean} shared - Whether the states include the loads of shared rides.
   * @property {number[]} requestsPerMinute - The number of all orders, by minute of request since `startS`.
   * @property {number[]} unservedPerMinute - The number of those orders that were unserved.
   * @property {number[]} offMapPerMinute - The number of those orders that start outside the map.
   * @property {number[][][]} hexagonRings - The boundary of each hexagon, in map coordinates.
   * @property {number[]} hexagonDemand - The number of orders in each hexagon.
   * @property {object} scaleBar - Its `length` in map units, and its `text`.
   * @property {boolean} isSynthetic - Whether the orders are synthetic.
   * @property {object[]} locationLabels - The `x`, `y` and `text` of each location name.
   * @property {object[]} latitudeLabels - The same, for the left edge.
   * @property {object[]} longitudeLabels - The same, for the top edge.
   */

  // The driver states must equal KeyframeState in replay.py. UNSERVED marks an order.
  const State = Object.freeze({ OFF_DUTY: 0, IDLE: 1, EN_ROUTE: 2, OCCUPIED: 3, UNSERVED: 4 });
  const STATE_MASK = 0b11;
  const LOAD_SHIFT = 2;
  // The states that have markers, in drawing order.
  const MARKER_STYLES = new Map([
    [State.IDLE, { color: "#4b5563", isFilled: false, lineWidth: 0.9 }],
    [State.OCCUPIED, { color: "#0072b2", isFilled: true, lineWidth: 0.9 }],
    [State.EN_ROUTE, { color: "#e69f00", isFilled: true, lineWidth: 0.9 }],
    [State.UNSERVED, { color: "#b2182b", isFilled: false, lineWidth: 1.4 }],
  ]);
  const TEXT_COLOR = "#1c2430";
  const MUTED_TEXT_COLOR = "#566070";
  const REQUEST_BAR_COLOR = "#cdd3dc";
  const FONT_FAMILY = "system-ui, sans-serif";

  const MINUTE_S = 60;
  const SECOND_MS = 1000;
  const UNSERVED_VISIBLE_S = 600;
  const SCRUBBER_STEP_S = 30;
  const MAX_FRAME_DURATION_MS = 250;
  const MAX_TIMELINE_BARS = 100;
  const LARGE_FLEET_SIZE = 100;
  const MIN_MARKER_RADIUS_PX = 1.7;
  const LARGE_MAP_PX = 450;
  // Multiples of these constants spread markers evenly over a disc.
  const GOLDEN_ANGLE = 2.4;
  const GOLDEN_RATIO_FRACTION = 0.618;

  /** @type {ReplayData} */
  const data = JSON.parse(document.getElementById("replay").textContent);
  const driverCount = data.driverOffsets.length - 1;
  const keyframeTimes = decodeArray(data.times, Float32Array);
  const keyframeStates = decodeArray(data.states, Uint8Array);
  const keyframePositions = Float32Array.from(decodeArray(data.positions, Int16Array));
  const unservedTimes = decodeArray(data.unservedTimes, Float32Array);
  const unservedPositions = Float32Array.from(decodeArray(data.unservedPositions, Int16Array));

  const root = document.querySelector(".replay");
  const mapCanvas = root.querySelector(".replay-map");
  const timelineCanvas = root.querySelector(".timeline");
  const scrubber = root.querySelector("input");
  const playButton = root.querySelector("button");
  const speedSelect = root.querySelector("select");
  const backgroundCanvas = document.createElement("canvas");

  const busiestMinute = data.requestsPerMinute.indexOf(Math.max(...data.requestsPerMinute));
  let currentTimeS = data.startS + MINUTE_S * busiestMinute;
  let animationFrameId = null;

  // Data

  /** Decode the string `base64` as a typed array of `ArrayType`. */
  function decodeArray(base64, ArrayType) {
    const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
    return new ArrayType(bytes.buffer);
  }

  /** Shift the `positions` from index `start` up to `end` by one offset that is derived from `markerIndex`. */
  function addJitter(positions, start, end, markerIndex) {
    const angle = markerIndex * GOLDEN_ANGLE;
    const radius = data.jitterRadius * Math.sqrt((markerIndex * GOLDEN_RATIO_FRACTION) % 1);
    for (let index = start; index < end; index++) {
      positions[2 * index] += radius * Math.cos(angle);
      positions[2 * index + 1] += radius * Math.sin(angle);
    }
  }

  /** Give each driver and each order a constant offset, so that markers at one cell's centre do not coincide. */
  function jitterAllPositions() {
    for (let driverIndex = 0; driverIndex < driverCount; driverIndex++) {
      addJitter(keyframePositions, data.driverOffsets[driverIndex], data.driverOffsets[driverIndex + 1], driverIndex);
    }
    for (let orderIndex = 0; orderIndex < unservedTimes.length; orderIndex++) {
      addJitter(unservedPositions, orderIndex, orderIndex + 1, orderIndex);
    }
  }

  /** Return the first index from `low` up to `high` at which `sortedTimes` exceeds `time`, or else `high`. */
  function findFirstIndexAfter(sortedTimes, time, low = 0, high = sortedTimes.length) {
    while (low < high) {
      const middle = (low + high) >> 1;
      if (sortedTimes[middle] <= time) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  /** Return the map coordinates of the element `index` of the interleaved `positions`. */
  function getPosition(positions, index) {
    return { x: positions[2 * index] / data.positionScale, y: positions[2 * index + 1] / data.positionScale };
  }

  /** Return the markers at the current time, keyed by state. `load` is 0 except in a shared ride. */
  function collectMarkers() {
    const markersByState = new Map([...MARKER_STYLES.keys()].map((state) => [state, []]));
    for (let driverIndex = 0; driverIndex < driverCount; driverIndex++) {
      const firstIndex = data.driverOffsets[driverIndex];
      const endIndex = data.driverOffsets[driverIndex + 1];
      const nextIndex = findFirstIndexAfter(keyframeTimes, currentTimeS, firstIndex, endIndex);
      const previousIndex = nextIndex - 1;
      if (nextIndex === firstIndex || keyframeStates[previousIndex] === State.OFF_DUTY) continue;

      const elapsedS = currentTimeS - keyframeTimes[previousIndex];
      const progress = elapsedS / (keyframeTimes[nextIndex] - keyframeTimes[previousIndex]);
      const start = getPosition(keyframePositions, previousIndex);
      const end = getPosition(keyframePositions, nextIndex);
      const encodedState = keyframeStates[previousIndex];
      markersByState.get(encodedState & STATE_MASK).push({
        x: start.x * (1 - progress) + end.x * progress,
        y: start.y * (1 - progress) + end.y * progress,
        load: encodedState >> LOAD_SHIFT,
      });
    }

    const firstOrderIndex = findFirstIndexAfter(unservedTimes, currentTimeS - UNSERVED_VISIBLE_S);
    const endOrderIndex = findFirstIndexAfter(unservedTimes, currentTimeS);
    for (let orderIndex = firstOrderIndex; orderIndex < endOrderIndex; orderIndex++) {
      markersByState.get(State.UNSERVED).push({ ...getPosition(unservedPositions, orderIndex), load: 0 });
    }
    return markersByState;
  }

  /** Return the sum of `counts` from index `start` up to `end`. */
  function sumRange(counts, start, end) {
    return counts.slice(start, end).reduce((sum, count) => sum + count, 0);
  }

  /** Format `count` with thousands separators. */
  function formatCount(count) {
    return count.toLocaleString("en");
  }

  // Drawing. `sizePx` is the side of the square map, in CSS pixels.

  /** Clear and resize `canvas`, and return a context that takes CSS pixels and draws at the screen's density. */
  function resetCanvas(canvas, widthPx, heightPx) {
    canvas.width = Math.max(widthPx * devicePixelRatio, 1);
    canvas.height = Math.max(heightPx * devicePixelRatio, 1);
    const context = canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    return context;
  }

  /** Convert the map coordinate `x` to pixels from the left edge. */
  function toPixelX(x, sizePx) {
    return ((x + 1) / 2) * sizePx;
  }

  /** Convert the map coordinate `y` to pixels from the top edge. */
  function toPixelY(y, sizePx) {
    return ((1 - y) / 2) * sizePx;
  }

  /** Draw the hexagons, shaded by demand, on the off-screen canvas that every frame reuses. */
  function drawBackground() {
    const sizePx = mapCanvas.clientWidth;
    const context = resetCanvas(backgroundCanvas, sizePx, sizePx);
    const maxDemand = Math.max(...data.hexagonDemand, 1);
    context.strokeStyle = "#fff";
    context.lineWidth = 0.6;
    for (const [hexagonIndex, ring] of data.hexagonRings.entries()) {
      const lightness = 96 - 22 * Math.sqrt(data.hexagonDemand[hexagonIndex] / maxDemand);
      context.fillStyle = `hsl(216 16% ${lightness}%)`;
      context.beginPath();
      for (const [x, y] of ring) context.lineTo(toPixelX(x, sizePx), toPixelY(y, sizePx));
      context.fill();
      context.stroke();
    }
  }

  /** Draw the scale bar, and the notice of a synthetic city, along the bottom edge. */
  function drawMapFooter(context, sizePx) {
    const barLengthPx = (data.scaleBar.length / 2) * sizePx;
    context.fillStyle = "#ffffffd9";
    context.fillRect(0, sizePx - 28, barLengthPx + 64, 28);
    context.fillStyle = TEXT_COLOR;
    context.font = `12px ${FONT_FAMILY}`;
    context.fillRect(10, sizePx - 16, barLengthPx, 3);
    context.fillText(data.scaleBar.text, barLengthPx + 16, sizePx - 10);
    context.textAlign = "right";
    if (data.isSynthetic) context.fillText("synthetic city", sizePx - 10, sizePx - 10);
  }

  /** Draw `text` over an outline, which keeps it legible on the map. */
  function drawOutlinedText(context, text, xPx, yPx) {
    context.strokeText(text, xPx, yPx);
    context.fillText(text, xPx, yPx);
  }

  /** Draw the latitudes, the longitudes and the location names. */
  function drawLabels(context, sizePx) {
    context.save();
    context.strokeStyle = "#fff";
    context.lineWidth = 3;
    context.lineJoin = "round";
    context.textBaseline = "middle";

    context.fillStyle = MUTED_TEXT_COLOR;
    context.font = `10px ${FONT_FAMILY}`;
    for (const { y, text } of data.latitudeLabels) drawOutlinedText(context, text, 4, toPixelY(y, sizePx));
    context.textAlign = "center";
    for (const { x, text } of data.longitudeLabels) drawOutlinedText(context, text, toPixelX(x, sizePx), 9);

    context.fillStyle = TEXT_COLOR;
    context.font = `${sizePx > LARGE_MAP_PX ? 13 : 11}px ${FONT_FAMILY}`;
    for (const { x, y, text } of data.locationLabels) {
      drawOutlinedText(context, text, toPixelX(x, sizePx), toPixelY(y, sizePx));
    }
    context.restore();
  }

  /** Add a marker to the current path. Each `state` has its own appearance, so colour is never the only cue. */
  function addMarkerPath(context, state, xPx, yPx, radiusPx) {
    if (state === State.UNSERVED) {
      // A cross.
      context.moveTo(xPx - radiusPx, yPx - radiusPx);
      context.lineTo(xPx + radiusPx, yPx + radiusPx);
      context.moveTo(xPx - radiusPx, yPx + radiusPx);
      context.lineTo(xPx + radiusPx, yPx - radiusPx);
    } else if (state === State.EN_ROUTE) {
      // A triangle.
      context.moveTo(xPx, yPx - 1.4 * radiusPx);
      context.lineTo(xPx + 1.3 * radiusPx, yPx + radiusPx);
      context.lineTo(xPx - 1.3 * radiusPx, yPx + radiusPx);
    } else {
      context.moveTo(xPx + radiusPx, yPx);
      context.arc(xPx, yPx, radiusPx, 0, 2 * Math.PI);
    }
  }

  /** Draw the map with `markersByState`. The area of a marker is proportional to its load. */
  function drawMap(markersByState) {
    const sizePx = mapCanvas.clientWidth;
    const context = resetCanvas(mapCanvas, sizePx, sizePx);
    context.globalAlpha = document.body.classList.contains("has-street-map") ? 0.35 : 1;
    context.drawImage(backgroundCanvas, 0, 0, sizePx, sizePx);
    context.globalAlpha = 1;

    const radiiPerSide = driverCount >= LARGE_FLEET_SIZE ? 260 : 130;
    const baseRadiusPx = Math.max(sizePx / radiiPerSide, MIN_MARKER_RADIUS_PX);
    for (const [state, style] of MARKER_STYLES) {
      context.beginPath();
      for (const { x, y, load } of markersByState.get(state)) {
        const radiusPx = baseRadiusPx * Math.sqrt(load || 1);
        addMarkerPath(context, state, toPixelX(x, sizePx), toPixelY(y, sizePx), radiusPx);
      }
      context.fillStyle = style.color;
      context.strokeStyle = style.color;
      context.lineWidth = style.lineWidth;
      if (style.isFilled) context.fill();
      else context.stroke();
    }
    drawLabels(context, sizePx);
    drawMapFooter(context, sizePx);
  }

  /** Draw the histograms of requested and unserved orders, and a cursor at the current time. */
  function drawTimeline() {
    const widthPx = timelineCanvas.clientWidth;
    const heightPx = timelineCanvas.clientHeight;
    const context = resetCanvas(timelineCanvas, widthPx, heightPx);
    const minuteCount = (data.endS - data.startS) / MINUTE_S;
    const minutesPerBar = Math.ceil(minuteCount / MAX_TIMELINE_BARS);
    const barCount = Math.ceil(minuteCount / minutesPerBar);
    const barSpacingPx = (widthPx * minutesPerBar) / minuteCount;

    function sumByBar(countsPerMinute) {
      return Array.from({ length: barCount }, (_, barIndex) =>
        sumRange(countsPerMinute, barIndex * minutesPerBar, (barIndex + 1) * minutesPerBar),
      );
    }

    const requestCounts = sumByBar(data.requestsPerMinute);
    const maxCount = Math.max(...requestCounts);

    function drawBars(counts, color) {
      context.fillStyle = color;
      for (const [barIndex, count] of counts.entries()) {
        context.fillRect(barIndex * barSpacingPx, heightPx, barSpacingPx * 0.8, (-count / maxCount) * heightPx);
      }
    }

    drawBars(requestCounts, REQUEST_BAR_COLOR);
    drawBars(sumByBar(data.unservedPerMinute), MARKER_STYLES.get(State.UNSERVED).color);

    const cursorWidthPx = 2;
    const progress = (currentTimeS - data.startS) / (data.endS - data.startS);
    context.fillStyle = TEXT_COLOR;
    context.fillRect(progress * (widthPx - cursorWidthPx), 0, cursorWidthPx, heightPx);
  }

  // Sidebar

  /** Show the number of markers of each state in `markersByState`, and how many are outside the map. */
  function updateStateCounts(markersByState) {
    for (const [state, markers] of markersByState) {
      const offMapCount = markers.filter(({ x, y }) => Math.max(Math.abs(x), Math.abs(y)) > 1).length;
      const offMapText = offMapCount ? `${formatCount(offMapCount)} off the map` : "";
      root.querySelector(`[data-state="${state}"] + output`).value = formatCount(markers.length);
      root.querySelector(`[data-state="${state}"] ~ small`).textContent = offMapText;
    }
  }

  /** Show how many of `occupiedMarkers` have each load. */
  function updateLoadSummary(occupiedMarkers) {
    const markersByLoad = Object.groupBy(occupiedMarkers, (marker) => marker.load);
    const counts = Object.entries(markersByLoad).map(
      ([load, markers]) => `${formatCount(markers.length)} with ${load}`,
    );
    root.querySelector(".load-summary").textContent =
      `A marker's area shows the car's load. Cars by riders aboard: ${counts.join(", ") || "none"}.`;
  }

  /** Show the numbers of all orders, sampled or not, that were requested before the current minute. */
  function updateOrderTotals() {
    const currentMinute = Math.floor((currentTimeS - data.startS) / MINUTE_S);
    const requestCount = sumRange(data.requestsPerMinute, 0, currentMinute);
    const unservedCount = sumRange(data.unservedPerMinute, 0, currentMinute);
    const offMapCount = sumRange(data.offMapPerMinute, 0, currentMinute);
    let text = `Of all orders so far: ${formatCount(requestCount)} requested (grey), `;
    text += `${formatCount(unservedCount)} unserved (red).`;
    if (offMapCount) text += ` The count includes ${formatCount(offMapCount)} off the map.`;
    root.querySelector(".order-totals").textContent = text;
  }

  /** Format `timeS`, in seconds since midnight, as HH:MM. */
  function formatTimeOfDay(timeS) {
    const [, isoTime] = new Date(timeS * SECOND_MS).toISOString().split("T");
    return isoTime.slice(0, "HH:MM".length);
  }

  // Playback

  /** Update the map, the timeline and the sidebar for the current time. */
  function renderFrame() {
    const markersByState = collectMarkers();
    root.querySelector(".clock").value = formatTimeOfDay(currentTimeS);
    scrubber.value = currentTimeS;
    updateOrderTotals();
    updateStateCounts(markersByState);
    if (data.shared) updateLoadSummary(markersByState.get(State.OCCUPIED));
    drawMap(markersByState);
    drawTimeline();
  }

  /** Stop the animation at the current time. */
  function pausePlayback() {
    cancelAnimationFrame(animationFrameId);
    animationFrameId = null;
    playButton.textContent = "Play";
  }

  /** Animate from the current time, or from the start if the replay has ended. */
  function startPlayback() {
    let previousTimestampMs = null;

    function advanceFrame(timestampMs) {
      // The limit makes a tab that was hidden resume where it stopped.
      const elapsedMs = Math.min(timestampMs - (previousTimestampMs ?? timestampMs), MAX_FRAME_DURATION_MS);
      previousTimestampMs = timestampMs;
      currentTimeS = Math.min(currentTimeS + (elapsedMs / SECOND_MS) * Number(speedSelect.value), data.endS);
      renderFrame();
      if (currentTimeS < data.endS) animationFrameId = requestAnimationFrame(advanceFrame);
      else pausePlayback();
    }

    if (currentTimeS >= data.endS) currentTimeS = data.startS;
    playButton.textContent = "Pause";
    renderFrame();
    animationFrameId = requestAnimationFrame(advanceFrame);
  }

  jitterAllPositions();
  for (const [state, style] of MARKER_STYLES) {
    root.querySelector(`[data-state="${state}"]`).style.color = style.color;
  }
  scrubber.min = data.startS;
  scrubber.max = data.endS;
  scrubber.step = SCRUBBER_STEP_S;
  scrubber.addEventListener("input", () => {
    currentTimeS = Number(scrubber.value);
    renderFrame();
  });
  playButton.addEventListener("click", () => {
    if (animationFrameId === null) startPlayback();
    else pausePlayback();
  });
  addEventListener("streetmapchange", renderFrame);
  // The observer is also called once initially, which draws the first frame.
  new ResizeObserver(() => {
    drawBackground();
    renderFrame();
  }).observe(mapCanvas);
})();
