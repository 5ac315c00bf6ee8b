// One plot as a uPlot chart.

const PLOT_HEIGHT = 180;
const FONT = "11px system-ui, sans-serif";
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

// What would have agreed with the baseline, as rows of a step, a low and a high.
function bandOf({ band, slack, baseline }) {
  if (!slack) return band;
  const rows = baseline.steps.map((step, place) => {
    const value = baseline.values[place];
    const room = Math.max(slack[0], slack[1] * Math.abs(value));
    return [step, value - room, value + room];
  });
  return rows.filter((row) => row.every(Number.isFinite));
}

function heightRange(plot, band, chart, low, high) {
  const shown = band.filter(([step]) => step >= chart.scales.x.min && step <= chart.scales.x.max);
  for (const value of [...shown.flatMap((row) => row.slice(1)), ...plot.limits]) {
    [low, high] = [Math.min(low ?? value, value), Math.max(high ?? value, value)];
  }
  [low, high] = [low ?? 0, high ?? 0].map((value) => Math.max(-1e300, Math.min(1e300, value)));
  const room = high - low > Math.abs(high) * 1e-6 ? (high - low) * 0.06 : Math.abs(high) * 0.1 || 0.5;
  return [low - room, high + room];
}

// uPlot's own ticks stop short of very large and very small numbers.
function ticks(low, high, count, least = 0) {
  const rough = Math.max((high - low) / count, least, 1e-300);
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 5, 10].find((factor) => factor * unit >= rough * 0.8);
  const all = Array.from({ length: 2 * count + 2 }, (_, place) => (Math.ceil(low / step) + place) * step);
  return all.filter((tick) => tick <= high);
}

function pen(chart) {
  const { ctx, bbox } = chart;
  const x = (step) => chart.valToPos(step, "x", true);
  const y = (value) => chart.valToPos(value, "y", true);
  function paint(tone, trace, { fill = false, dash = [], width = 1, opacity = 1 } = {}) {
    ctx.save();
    ctx.beginPath();
    ctx.rect(bbox.left - 4 * uPlot.pxRatio, 0, bbox.width + 8 * uPlot.pxRatio, ctx.canvas.height);
    ctx.clip();
    ctx.beginPath();
    trace(ctx);
    Object.assign(ctx, { fillStyle: colour(tone), strokeStyle: colour(tone), globalAlpha: opacity });
    ctx.lineWidth = width * uPlot.pxRatio;
    ctx.setLineDash(dash.map((length) => length * uPlot.pxRatio));
    fill ? ctx.fill() : ctx.stroke();
    ctx.restore();
  }
  const through = (points) => (path) => points.forEach((point) => path.lineTo(...point));
  const upright = (step) => through([[x(step), bbox.top], [x(step), bbox.top + bbox.height]]);
  return { x, y, paint, through, upright, ...bbox, unit: uPlot.pxRatio };
}

function drawBehind(chart, plot, band) {
  const { x, y, paint, through, top, height, unit } = pen(chart);
  const shown = band.slice(Math.max(0, band.findIndex(([step]) => step >= chart.scales.x.min) - 1));
  const edges = [...shown.map(([step, , high]) => [step, high]), ...shown.map(([step, low]) => [step, low]).reverse()];
  const inside = (place) => Math.max(top, Math.min(top + height, place));
  paint("band", through(edges.map(([step, value]) => [x(step), inside(y(value))])), { fill: true });
  const { steps, values } = plot.trial;
  const holes = (path) =>
    values.forEach((value, place) => {
      if (Number.isFinite(value)) return;
      const until = Number.isFinite(values[place + 1] ?? 0) ? place : place + 1;
      path.rect(x(steps[place]) - 1.5 * unit, top, x(steps[until]) - x(steps[place]) + 3 * unit, height);
    });
  paint("bad", holes, { fill: true, opacity: 0.18 });
}

function drawInFront(chart, plot, run) {
  const { x, y, paint, through, upright, left, top, width, height, unit } = pen(chart);
  if (showsItsMean(chart, plot)) {
    paint("trial", through(plot.mean.steps.map((step, place) => [x(step), y(plot.mean.values[place])])), { width: 2 });
  }
  for (const limit of plot.limits) {
    paint("ink", through([[left, y(limit)], [left + width, y(limit)]]), { dash: [1.5, 4], width: 1.5 });
  }
  for (const step of plot.restarts) paint("note", upright(step), { dash: [7, 3] });
  for (const step of plot.hasOwnAxis ? [] : run.saves) {
    paint("ink", (path) => path.arc(x(step), top + height, 3 * unit, 0, 7), { fill: step === run.lastGood });
  }
  for (const [step, severity] of plot.marks) {
    const tone = severity === "warning" ? "note" : "bad";
    paint(tone, upright(step));
    paint(tone, through([[x(step), top], [x(step) - 4 * unit, top - 7 * unit], [x(step) + 4 * unit, top - 7 * unit]]), { fill: true });
  }
}

function showsItsMean(chart, { mean }) {
  return mean.steps.filter((step) => step >= chart.scales.x.min && step <= chart.scales.x.max).length > 20;
}

function chartOf(plot, run, stepRange, width, home) {
  const column = ({ steps, values }) => [steps, values.map((value) => (Number.isFinite(value) ? value : null))];
  const curves = plot.baseline.steps.length ? [plot.baseline, plot.trial] : [plot.trial];
  const band = bandOf(plot);
  const axis = { stroke: () => colour("soft"), font: FONT, ticks: { show: false }, gap: 4 };
  const dots = (tone) => ({ size: 4, space: 6, fill: () => colour(tone), stroke: () => colour(tone) });
  const own = (chart) => colour("trial") + (showsItsMean(chart, plot) ? "50" : "");
  const options = {
    width,
    height: PLOT_HEIGHT,
    padding: [10, Math.max(16, 4 * String(plot.trial.steps.at(-1)).length + 4), 0, 0], // room for the last label
    legend: { show: false },
    cursor: { show: false },
    select: { show: false },
    scales: {
      x: { time: false, range: stepRange },
      y: { range: (chart, low, high) => heightRange(plot, band, chart, low, high) },
    },
    axes: [
      {
        ...axis,
        size: 24,
        grid: { show: false },
        incrs: [1, 1e6, 1e12, 1e18],
        splits: (chart, _, low, high) => ticks(low, high, Math.ceil(chart.width / 110), 1),
        values: (_, steps) => steps.map((step) => spelled(step, 9)),
      },
      {
        ...axis,
        grid: { stroke: () => colour("rule"), width: 1 },
        incrs: [1e305],
        splits: (chart, _, low, high) => ticks(low, high, 4),
        values: (_, values) => values.map((value) => spelled(value, 8)),
        size: (_, labels) => Math.max(48, 10 + 7 * Math.max(...(labels ?? [""]).map((label) => label.length))),
      },
    ],
    series: [
      {},
      ...(curves.length > 1 ? [{ stroke: () => colour("base"), dash: [4, 4], points: dots("base") }] : []),
      { stroke: own, width: 1.5, points: dots("trial") },
    ],
    hooks: { drawAxes: [(chart) => drawBehind(chart, plot, band)], draw: [(chart) => drawInFront(chart, plot, run)] },
  };
  return new uPlot(options, uPlot.join(curves.map(column)), home);
}
