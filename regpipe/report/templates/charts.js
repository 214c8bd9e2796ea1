// Draws each canvas from the description in its data-chart attribute: see charts.py.
"use strict";

const theme = getComputedStyle(document.body);
const colour = (name) => theme.getPropertyValue(`--${name}`).trim();
const DASHES = { dashed: [6, 4], dotted: [2, 3] };
// Hollow shapes of different sizes stay visible where estimates coincide.
const SHAPES = {
  blue: { pointRadius: 2.5 },
  amber: { pointRadius: 4.5, backgroundColor: "transparent" },
  green: { pointRadius: 7.5, backgroundColor: "transparent", pointStyle: "rectRot" },
};
// A regret below zero is noise. One width lines up the bars of charts that are stacked.
const BAR_AXIS = { min: 0, afterFit: (axis) => (axis.width = Math.max(axis.width, 52)) };

function format(value, axis, digits) {
  const shown = Number((axis.percent ? 100 * value : value).toPrecision(digits));
  const size = Math.abs(shown);
  const extreme = size && (size < 1e-5 || size >= 1e9);
  const text = extreme ? shown.toExponential() : shown.toLocaleString("en", { maximumSignificantDigits: digits });
  return axis.percent ? `${text}%` : text;
}

function scale(axis) {
  const title = { display: Boolean(axis.title), text: axis.title };
  if (axis.labels) {
    const callback = (index) => axis.labels[index].replace(/^.{2,}(.{21})$/su, "…$1");
    const ticks = { maxRotation: 0, autoSkipPadding: 16, callback };
    return { type: "category", labels: axis.labels, title, ticks, grid: { display: false } };
  }
  const ticks = { maxRotation: 0, callback: (value) => format(value, axis, 8) };
  if (axis.scale === "linear") return { type: "linear", title, ticks: { ...ticks, maxTicksLimit: 6 }, border: { display: false } };
  const afterBuildTicks = (own) => (own.ticks = (axis.ticks ?? roundValues(own.min, own.max)).map((value) => ({ value })));
  const afterDataLimits = (own) => Object.assign(own, { min: own.min / 1.25, max: own.max * 1.25 });
  return { type: "logarithmic", title, ticks, afterBuildTicks, afterDataLimits, border: { display: false } };
}

// Powers of ten, and 2 and 5 times them where there would be too few.
function roundValues(min, max) {
  const values = [];
  for (let power = Math.floor(Math.log10(min)); power <= Math.log10(max); power++) {
    values.push(...(max / min > 300 ? [1] : [1, 2, 5]).map((digit) => digit * 10 ** power));
  }
  return values.filter((value) => value >= min && value <= max);
}

function datasets(series) {
  const own = colour(series.colour);
  const points = (values) => values.map((y, index) => ({ x: series.x ? series.x[index] : index, y }));
  const base = { type: "line", label: series.name, data: points(series.y), series, borderColor: own, backgroundColor: own };
  if (series.style === "bars") {
    const backgroundColor = series.y.map((_, index) => (series.flagged?.[index] ? colour("red") : own));
    const barPercentage = series.y.length > 100 ? 1 : 0.8;
    return [{ ...base, type: "bar", data: series.y, backgroundColor, barPercentage, categoryPercentage: 1, maxBarThickness: 56 }];
  }
  if (series.style === "dots") return [{ ...base, showLine: false, pointBorderWidth: 1.5, ...SHAPES[series.colour] }];
  const pointRadius = series.x ? 0 : 2;
  const line = { ...base, borderWidth: 1.5, pointRadius, pointStyle: series.x ? "line" : "circle", borderDash: DASHES[series.style] };
  if (series.style !== "band") return [line];
  const edge = { type: "line", borderWidth: 0, pointRadius: 0, pointHoverRadius: 0, backgroundColor: `${own}26` };
  return [line, { ...edge, data: points(series.low) }, { ...edge, data: points(series.high), fill: "-1" }];
}

// Error bars, and a mark over each flag, whose own bar may be too thin or too short to see.
const marks = {
  id: "marks",
  afterDatasetsDraw(chart) {
    const { ctx, chartArea, scales } = chart;
    chart.data.datasets.forEach(({ series }, at) => {
      if (!series || !chart.isDatasetVisible(at)) return;
      chart.getDatasetMeta(at).data.forEach(({ x }, index) => {
        if (series.flagged?.[index]) {
          ctx.fillStyle = colour("red");
          ctx.fill(new Path2D(`M${x} ${chartArea.top - 2} l-4 -7 h8 z`));
        }
        if (series.style === "dots" && series.high?.[index]) {
          const pixel = (value) => (value ? Math.min(scales.y.getPixelForValue(value), chartArea.bottom) : chartArea.bottom);
          ctx.strokeStyle = colour(series.colour);
          ctx.lineWidth = 1;
          ctx.stroke(new Path2D(`M${x - 4} ${pixel(series.high[index])} h8 m-4 0 V${pixel(series.low[index])} m-4 0 h8`));
        }
      });
    });
  },
};

function draw(canvas) {
  const { x, y, series } = JSON.parse(canvas.dataset.chart);
  const legend = {
    display: series.some((own) => own.legend),
    position: "bottom",
    labels: { usePointStyle: true, boxHeight: 7, padding: 8, filter: (item, data) => data.datasets[item.datasetIndex].series?.legend },
  };
  const tooltip = {
    filter: (item) => item.dataset.series && item.parsed.y !== null,
    callbacks: { label: (item) => `${item.dataset.label}: ${format(item.parsed.y, y, 5)}` },
  };
  new Chart(canvas, {
    data: { labels: x.labels ?? [], datasets: series.flatMap(datasets) },
    options: {
      scales: { x: scale(x), y: { ...scale(y), ...(series[0].style === "bars" && BAR_AXIS) } },
      interaction: { mode: "nearest", axis: "x", intersect: false },
      layout: { padding: { top: 10, right: 4 } },
      plugins: { legend, tooltip },
    },
    plugins: [marks],
  });
}

Object.assign(Chart.defaults, { animation: false, maintainAspectRatio: false, color: colour("grey"), borderColor: colour("rule") });
Object.assign(Chart.defaults.font, { family: theme.fontFamily, size: 11 });
document.querySelectorAll("canvas").forEach(draw);
