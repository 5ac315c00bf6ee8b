// The plots: one range of steps and one cursor for all of them. A plot is drawn when it first comes into view.

(() => {
  const figures = [...document.querySelectorAll("figure[data-plot]")];
  const tools = document.getElementById("plot-tools");
  if (!tools) return;
  const run = JSON.parse(tools.dataset.run);
  const [search, from, to, at] = ["search", "from", "to", "at"].map((name) => document.getElementById(`plot-${name}`));
  const more = document.getElementById("more-plots");
  const [drawn, inView] = [new Map(), new Set()];
  let range = null; // without one, each plot shows its whole run
  let cursor = null;
  let showsAll = false;

  const wholeOf = (plot) => (plot.hasOwnAxis ? [plot.trial.steps[0], plot.trial.steps.at(-1)] : run.steps);
  function rangeOf(plot) {
    const [first, last] = range ?? wholeOf(plot);
    return first < last ? [first, last] : [first - 1, last + 1];
  }

  function refresh(figure) {
    const { plot, chart, line } = drawn.get(figure) ?? {};
    if (!chart) return;
    const [min, max] = rangeOf(plot);
    const width = figure.querySelector(".plot").clientWidth;
    chart.batch(() => {
      if (width && width !== chart.width) chart.setSize({ width, height: PLOT_HEIGHT });
      if (chart.scales.x.min !== min || chart.scales.x.max !== max) chart.setScale("x", { min, max });
    });
    line.hidden = cursor === null || cursor < min || cursor > max;
    line.style.left = `${(100 * (cursor - min)) / (max - min)}%`;
    const step = cursor ?? plot.marks[0]?.[0] ?? plot.trial.steps.at(-1);
    figure.querySelector("output").textContent = reading(plot, step);
  }

  function point(step, isTyped = false) {
    cursor = step;
    if (!isTyped) at.value = step ?? "";
    if (range && step !== null && (step < range[0] || step > range[1])) {
      const shift = step - (step < range[0] ? range[0] : range[1]);
      zoom([range[0] + shift, range[1] + shift]);
    }
    inView.forEach(refresh);
  }

  function zoom(steps) {
    const isWhole = !steps || (steps[0] <= run.steps[0] && steps[1] >= run.steps[1]);
    range = isWhole ? null : [Math.floor(steps[0]), Math.max(Math.ceil(steps[1]), Math.floor(steps[0]) + 1)];
    [from.value, to.value] = range ?? run.steps;
    inView.forEach(refresh);
  }

  function zoomBy(factor, [first, last] = range ?? run.steps, centre = cursor) {
    if (centre === null || centre < first || centre > last) centre = (first + last) / 2;
    zoom([centre - (centre - first) * factor, centre + (last - centre) * factor]);
  }

  function onKey(event, plot) {
    const { steps } = plot.trial;
    const place = nearest(steps, cursor ?? plot.marks[0]?.[0] ?? rangeOf(plot)[0]);
    const moved = (by) => point(steps[Math.max(0, Math.min(steps.length - 1, place + by))]);
    const stride = cursor === null ? 0 : event.shiftKey ? 10 : 1;
    const action = {
      ArrowLeft: () => moved(-stride),
      ArrowRight: () => moved(stride),
      Home: () => moved(-Infinity),
      End: () => moved(Infinity),
      "+": () => zoomBy(0.5),
      "=": () => zoomBy(0.5),
      "-": () => zoomBy(2),
      0: () => zoom(null),
    }[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  }

  // A mouse points, and drags to zoom. One finger points, and two pinch.
  function listen(plot, over, selection) {
    const pressed = new Map();
    let start = null;
    const share = (x) => Math.max(0, Math.min(1, (x - over.getBoundingClientRect().left) / over.clientWidth));
    const stepAt = (x, [first, last] = rangeOf(plot)) => first + share(x) * (last - first);
    const spread = () => Math.abs([...pressed.values()].reduce((a, b) => a - b)) + 1;
    const isSelecting = (event) => event.pointerType === "mouse" && start && Math.abs(event.clientX - start.x) > 5;
    function follow(event) {
      if (pressed.has(event.pointerId)) pressed.set(event.pointerId, event.clientX);
      if (pressed.size > 1) return zoomBy(start.spread / spread(), start.range, start.step);
      const [first, last] = rangeOf(plot);
      const step = plot.trial.steps[nearest(plot.trial.steps, stepAt(event.clientX))];
      point(step >= first && step <= last ? step : Math.round(stepAt(event.clientX)));
      selection.hidden = !isSelecting(event);
      if (selection.hidden) return;
      const [left, right] = [share(start.x), share(event.clientX)].sort((a, b) => a - b);
      Object.assign(selection.style, { left: `${100 * left}%`, width: `${100 * (right - left)}%` });
    }
    function release(event) {
      if (event.type === "pointerup" && isSelecting(event)) {
        zoom([stepAt(start.x), stepAt(event.clientX)].sort((a, b) => a - b));
      }
      pressed.delete(event.pointerId);
      [start, selection.hidden] = [pressed.size ? start : null, true];
    }
    over.addEventListener("pointerdown", (event) => {
      if (event.button) return;
      over.setPointerCapture(event.pointerId);
      pressed.set(event.pointerId, event.clientX);
      const middle = [...pressed.values()].reduce((a, b) => a + b) / pressed.size;
      start = { x: event.clientX, spread: spread(), range: rangeOf(plot), step: stepAt(middle) };
      follow(event);
    });
    over.addEventListener("pointermove", follow);
    over.addEventListener("pointerup", release);
    over.addEventListener("pointercancel", release);
    over.addEventListener("dblclick", () => zoom(null));
  }

  async function draw(figure) {
    drawn.set(figure, {});
    const plot = JSON.parse(figure.dataset.plot);
    for (const name of ["trial", "baseline", "mean"]) plot[name] = await unpacked(plot[name]);
    const home = figure.querySelector(".plot");
    home.replaceChildren();
    const chart = chartOf(plot, run, () => rangeOf(plot), home.clientWidth, home);
    const [line, selection] = ["cursor", "selection"].map((className) =>
      chart.over.appendChild(Object.assign(document.createElement("div"), { className, hidden: true })),
    );
    listen(plot, chart.over, selection);
    home.addEventListener("keydown", (event) => onKey(event, plot));
    home.tabIndex = 0;
    drawn.set(figure, { plot, chart, line });
    refresh(figure);
  }

  function filter() {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const metrics = figures.filter((figure) => figure.closest("#plots"));
    for (const figure of metrics) {
      const name = figure.querySelector(".name").textContent.toLowerCase();
      const isWanted = words.length || showsAll || "first" in figure.dataset || `#${figure.id}` === location.hash;
      figure.hidden = !isWanted || !words.every((word) => name.includes(word));
    }
    const shown = metrics.filter((figure) => !figure.hidden).length;
    more.hidden = shown === metrics.length;
    more.textContent = `${shown ? `${shown} shown` : "No metric has that name"}. Show all ${metrics.length}`;
  }

  const watcher = new IntersectionObserver(
    (changes) => {
      for (const { target, isIntersecting } of changes) {
        isIntersecting ? inView.add(target) : inView.delete(target);
        if (isIntersecting) drawn.has(target) ? refresh(target) : draw(target);
      }
    },
    { rootMargin: "600px" },
  );
  figures.forEach((figure) => watcher.observe(figure));
  const on = (id, event, action) => document.getElementById(id).addEventListener(event, action);
  const typedRange = () => zoom([from, to].map((field, end) => (field.value === "" ? run.steps[end] : Number(field.value))));
  on("plot-search", "input", filter);
  on("plot-from", "change", typedRange);
  on("plot-to", "change", typedRange);
  on("plot-at", "input", () => point(at.value === "" ? null : Number(at.value), true));
  on("zoom-in", "click", () => zoomBy(0.5));
  on("zoom-out", "click", () => zoomBy(2));
  on("zoom-reset", "click", () => zoom(null));
  on("more-plots", "click", () => {
    [showsAll, search.value] = [true, ""];
    filter();
  });
  for (const link of document.querySelectorAll('a[href^="#plot-"]')) {
    link.addEventListener("click", () => {
      search.value = "";
      filter();
      document.querySelector(link.hash).hidden = false;
    });
  }
  addEventListener("resize", () => inView.forEach(refresh));
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => drawn.forEach(({ chart }) => chart?.redraw()));
  zoom(null);
  filter();
  tools.hidden = false;
})();
