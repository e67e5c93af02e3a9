// One panel of curves. It is drawn only while it is on the screen.

import { choose, go, query, viewAddress } from "../address.js";
import { GREY, PALETTE, plain, plot, release } from "../charts.js";
import { el, faint, fill, tag } from "../dom.js";

const HOVER = "%{text}<br>%{y:.5~g} at %{x:,}<extra></extra>";

export class Panel {
  constructor(name) {
    this.chart = el("div", { class: "plot", role: "img", "aria-label": `Curves of ${name}` });
    this.legend = el("ul", { class: "legend" });
    this.element = el("section", { class: "card" }, el("h2", {}, name), this.chart, this.legend);
    this.observer = new IntersectionObserver(() => this.drawIfVisible());
    this.observer.observe(this.chart);
    this.resizer = new ResizeObserver(() => this.drawIfVisible());
    this.resizer.observe(this.chart);
    this.valueRange = null;
  }

  /** Take new lines, which come best first. With many settings, only the best have a colour. */
  setContent(content, columns) {
    const hasFew = columns.length <= PALETTE.length;
    this.content = content;
    this.lines = content.lines.map((line, rank) => {
      return { ...line, colour: PALETTE[hasFew ? columns.indexOf(line.name) : rank] };
    });
    if (hasFew) this.lines.sort((a, b) => columns.indexOf(a.name) - columns.indexOf(b.name));
    fill(this.legend, legendItems(this.lines));
  }

  resetZoom() {
    this.valueRange = null;
  }

  release() {
    this.observer.disconnect();
    this.resizer.disconnect();
    release(this.element);
  }

  async drawIfVisible() {
    const box = this.chart.getBoundingClientRect();
    if (!box.width || box.bottom < 0 || box.top > innerHeight) return;
    const steps = ["from", "to"].map((name) =>
      query().has(name) ? Number(query().get(name)) : null,
    );
    const look = JSON.stringify([
      this.lines,
      steps,
      this.valueRange,
      box.width,
      getComputedStyle(this.chart).color,
    ]);
    if (look === this.look) return;
    const isFirst = !this.look;
    this.look = look;
    await plot(this.chart, traces(this.lines), {
      width: box.width,
      height: box.height,
      xaxis: { title: { text: plain(this.content.axis), standoff: 4 }, ...range(steps) },
      yaxis: range(this.valueRange ?? [null, null]),
    });
    if (isFirst) this.listen();
  }

  listen() {
    this.chart.on("plotly_relayout", (change) => {
      if (change["yaxis.autorange"]) this.valueRange = null;
      if ("yaxis.range[0]" in change || "yaxis.range[1]" in change)
        this.valueRange = [...this.chart.layout.yaxis.range];
      if (change["xaxis.autorange"]) choose({ from: null, to: null });
      if ("xaxis.range[0]" in change || "xaxis.range[1]" in change) {
        const [from, to] = this.chart.layout.xaxis.range.map((step) =>
          String(Number(step.toPrecision(7))),
        );
        choose({ from, to });
      }
    });
    this.chart.on("plotly_click", ({ points }) => {
      if (points[0].customdata) go(viewAddress("job", { job: points[0].customdata }));
    });
  }
}

function range([low, high]) {
  if (low !== null && high !== null) return { range: [low, high] };
  if (low !== null) return { range: [low, null], autorange: "max" };
  if (high !== null) return { range: [null, high], autorange: "min" };
  return { autorange: true };
}

function legendItems(lines) {
  const items = lines
    .filter((line) => line.colour)
    .map((line) => {
      const swatch = el("span", { class: "swatch", style: `background: ${line.colour}` });
      const marks = line.marks.map((mark) => [" ", tag(mark.replace(/^\d+ /, ""), mark)]);
      return el("li", {}, swatch, line.name, faint(` (${line.seeds})`), marks);
    });
  const others = lines.length - items.length;
  if (others) items.push(el("li", { class: "faint" }, `${others} more in grey`));
  return items;
}

function traces(lines) {
  const steps = lines.flatMap((line) => (line.x ? [line.x[0], line.x.at(-1)] : []));
  const ends = steps.length ? [Math.min(...steps), Math.max(...steps)] : [0, 1];
  const drawn = lines.map((line) => (line.level ? asLevel(line, ends) : line));
  const coloured = drawn.filter((line) => line.colour);
  const grey = drawn.filter((line) => !line.colour);
  const greyMeans = grey.filter((line) => line.x).map((line) => ({ ...line, text: nameOf(line) }));
  return [
    joined(greyMeans, { color: GREY, width: 0.7 }, 0.6),
    ...singles(grey, GREY),
    ...coloured.filter((line) => line.x).map(band),
    ...coloured.flatMap((line) => singles([line], line.colour)),
    ...coloured.filter((line) => line.x).flatMap(mean),
  ].filter((trace) => trace.x.length);
}

function nameOf(line) {
  return plain([line.name, ...line.marks].join(", "));
}

/** A final score has no steps, so it is drawn across the panel. */
function asLevel(line, x) {
  const { mean, low, high } = line.level;
  return { ...line, x, y: [mean, mean], low: [low, low], high: [high, high], isWhole: [1, 1] };
}

function band(line) {
  const places = [...line.x.keys()].filter((place) => line.low[place] !== null);
  const back = places.toReversed();
  return {
    x: [...places, ...back].map((place) => line.x[place]),
    y: [...places.map((place) => line.high[place]), ...back.map((place) => line.low[place])],
    mode: "none",
    fill: "toself",
    fillcolor: `${line.colour}26`,
    hoverinfo: "skip",
  };
}

function mean(line) {
  const name = nameOf(line);
  const shared = { x: line.x, text: line.x.map(() => name), hovertemplate: HOVER };
  const solid = {
    ...shared,
    y: line.y.map((value, place) => (line.isWhole[place] ? value : null)),
    mode: line.x.length === 1 ? "markers" : "lines",
    marker: { color: line.colour },
    line: { color: line.colour, width: 1.8, dash: line.level ? "longdash" : "solid" },
  };
  if (line.isWhole.every(Boolean)) return [solid];
  return [
    { ...shared, y: line.y, mode: "lines", line: { color: line.colour, width: 1.2, dash: "dot" } },
    solid,
  ];
}

function singles(lines, color) {
  const jobs = lines.flatMap((line) =>
    line.singles.map((job) => ({
      ...job,
      text: plain([line.name, job.label, job.mark].filter(Boolean).join(", ")),
    })),
  );
  const leftOut = jobs.filter((job) => job.isLeftOut);
  const ends = leftOut.map((job) => ({ ...job, x: job.x.slice(-1), y: job.y.slice(-1) }));
  return [
    joined(
      jobs.filter((job) => !job.isLeftOut),
      { color, width: 0.8 },
      0.55,
    ),
    joined(leftOut, { color, width: 1, dash: "dash" }, 1),
    { ...joined(ends, {}, 1), mode: "markers", marker: { color, symbol: "x", size: 9 } },
  ];
}

/** Put many curves in one trace, with gaps between them, since Plotly is slow with many traces. */
function joined(curves, line, opacity) {
  const each = (pick) =>
    curves.flatMap((curve) => [...curve.x.map((_, place) => pick(curve, place)), null]);
  return {
    x: each((curve, place) => curve.x[place]),
    y: each((curve, place) => curve.y[place]),
    text: each((curve) => curve.text),
    customdata: each((curve) => curve.address),
    mode: "lines",
    line,
    opacity,
    hovertemplate: HOVER,
  };
}
