// Live curves: the controls, and a panel for each metric and task.

import { choose, query } from "../address.js";
import { loadPlotly } from "../charts.js";
import { controls, count, question, select, toggle } from "../controls.js";
import { arrange, el, empty, fill, notes } from "../dom.js";
import { Follower } from "../server.js";
import { Panel } from "./panel.js";

const BANDS = {
  "": "std",
  sem: "standard error",
  ci: "95% interval",
  range: "range",
  none: "none",
};
const LONGEST_WAIT = 2000;

export function create() {
  const asked = question();
  const bar = controls(
    ...asked.items,
    count("Smooth", "smooth", "off"),
    select("Band", "band", BANDS),
    toggle("Single seeds", "seeds"),
    controls(
      count("Steps", "from", "start"),
      count("to", "to", "end"),
      el("button", { onclick: resetZoom }, "Reset zoom"),
    ),
  );
  const progress = el("div", { id: "progress", role: "status" });
  const grid = el("div", { class: "grid" });
  const footer = el("div");
  let panels = new Map();

  function resetZoom() {
    for (const panel of panels.values()) panel.resetZoom();
    choose({ from: null, to: null });
  }

  async function draw(data) {
    asked.offer(data, data.charts);
    await loadPlotly();
    const before = panels;
    panels = new Map();
    for (const chart of data.charts) {
      for (const content of chart.panels) {
        const name = [content.task, chart.metric].filter(Boolean).join(" · ");
        panels.set(name, before.get(name) ?? new Panel(name));
        panels.get(name).setContent(content, chart.columns);
      }
    }
    for (const [name, panel] of before) {
      if (!panels.has(name)) panel.release();
    }
    arrange(
      grid,
      [...panels.values()].map((panel) => panel.element),
    );
    fill(progress, progressOf(data));
    fill(footer, panels.size > 0 && el("p", { class: "faint" }, caption(data)), notes(data.notes));
    await Promise.all([...panels.values()].map((panel) => panel.drawIfVisible()));
  }

  const follower = new Follower(el("div", {}, progress, grid, footer), draw);
  return {
    element: el("div", {}, bar.element, follower.element),
    show(signal) {
      bar.update();
      follower.follow(`/api/curves?${query()}`, signal, LONGEST_WAIT);
      loadPlotly().catch(() => {}); // it loads while the server reads, and `draw` reports a failure
    },
  };
}

function progressOf(data) {
  if (data.unread)
    return el("p", { class: "faint" }, `Reading… ${data.unread} curves are still to come.`);
  if (!data.charts.length) {
    return empty(
      "No metric has been logged yet. Have the script write JSON lines, CSV or TensorBoard files in its job's folder.",
    );
  }
  const lacking = data.charts.filter((chart) => !chart.panels.length);
  return lacking.map((chart) =>
    empty(`No job has logged ${chart.metric} yet. Wait, or choose another under Metrics.`),
  );
}

function caption(data) {
  return [
    "Lines are means over seeds, with unfinished jobs included, and are dotted where not every seed has a value.",
    data.band ? `Bands show ${data.band}.` : "",
    "A job that is short or has diverged is left out of the mean, and drawn dashed up to a cross.",
    "Drag to zoom. Click a single job's line to open it.",
  ].join(" ");
}
