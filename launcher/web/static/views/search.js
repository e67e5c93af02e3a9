// Each search's rungs, and its candidates as parallel coordinates.
//
// The coordinates are ordinary lines, since Plotly's own kind needs WebGL.

import { query } from "../address.js";
import { GREY, PALETTE, loadPlotly, plain, plot, release } from "../charts.js";
import { card, el, empty, notes, number, table } from "../dom.js";
import { Follower } from "../server.js";

const LEADERS = 5;
const MOST_TICKS = 6;

export function create() {
  const content = el("div");
  let drawn;
  const follower = new Follower(content, async ({ searches }) => {
    const look = JSON.stringify([searches, getComputedStyle(content).color]);
    if (look === drawn) return;
    if (!searches.length) {
      content.replaceChildren(
        empty("There is only one setting. Give the sweep a search, or another axis."),
      );
      return;
    }
    await loadPlotly();
    release(content);
    const charts = searches.map(() =>
      el("div", { class: "plot wide", role: "img", "aria-label": "Parallel coordinates" }),
    );
    content.replaceChildren(...searches.map((search, place) => searchCard(search, charts[place])));
    await Promise.all(
      searches.map((search, place) => search.candidates.length && draw(charts[place], search)),
    );
    drawn = look;
  });
  return {
    element: follower.element,
    show: (signal) => follower.follow(`/api/search?${query()}`, signal),
  };
}

function namesOf(search) {
  return [...new Set(search.candidates.flatMap((candidate) => Object.keys(candidate.settings)))];
}

function text(value) {
  if (value === undefined) return "not set";
  if (typeof value === "number") return number(value);
  return typeof value === "string" ? value : JSON.stringify(value);
}

function searchCard(search, chart) {
  const rungs = search.rungs.map((rung) => [
    rung.name,
    rung.seeds,
    rung.scored,
    rung.running,
    number(rung.best),
  ]);
  const names = namesOf(search);
  const leaders = search.candidates
    .slice(0, LEADERS)
    .map((candidate, rank) => [
      [el("span", { class: "swatch", style: `background: ${PALETTE[rank]}` }), rank + 1],
      ...names.map((name) => text(candidate.settings[name])),
      candidate.rung,
      number(candidate.score),
    ]);
  const caption =
    "Each score is from the candidate's highest rung. These scores chose the leaders, and so overstate them.";
  return card(
    search.title,
    el("p", {}, search.summary),
    notes(search.notes),
    rungs.length > 0 && table(["Rung", "Seeds", "Scored", "Running", "Best"], rungs),
    leaders.length
      ? [
          el("div", { class: "scroll" }, chart),
          table(["Leader", ...names, "Rung", "Score"], leaders),
          el("p", { class: "faint" }, caption),
        ]
      : empty("No candidate has a score yet. They will appear here as they finish."),
  );
}

/** Return an axis: each value's height from 0 to 1, and the values to label. */
function axisOf(values, mayBeLogarithmic) {
  const distinct = [...new Map(values.map((value) => [JSON.stringify(value), value])).values()];
  const areNumbers = distinct.every((value) => typeof value === "number");
  if (distinct.length === 1) return { height: () => 0.5, ticks: distinct };
  if (!areNumbers) {
    const texts = distinct.map(text).sort();
    return { height: (value) => texts.indexOf(text(value)) / (texts.length - 1), ticks: distinct };
  }
  const [low, high] = [Math.min(...distinct), Math.max(...distinct)];
  const isLogarithmic = mayBeLogarithmic && low > 0 && high / low >= 20;
  const scale = isLogarithmic ? Math.log : (value) => value;
  const middle = isLogarithmic ? Math.sqrt(low * high) : (low + high) / 2;
  return {
    height: (value) => (scale(value) - scale(low)) / (scale(high) - scale(low)),
    ticks: mayBeLogarithmic && distinct.length <= MOST_TICKS ? distinct : [low, middle, high],
  };
}

function draw(chart, search) {
  const names = namesOf(search);
  const rows = search.candidates.map((candidate) => [
    ...names.map((name) => candidate.settings[name]),
    candidate.score,
  ]);
  const titles = [...names, search.metric];
  const axes = titles.map((_, place) =>
    axisOf(
      rows.map((row) => row[place]),
      place < names.length,
    ),
  );
  const traces = rows.map((row, rank) => ({
    y: row.map((value, place) => axes[place].height(value)),
    text: Array(row.length).fill(
      row.map((value, place) => plain(`${titles[place]}: ${text(value)}`)).join("<br>"),
    ),
    hovertemplate: "%{text}<extra></extra>",
    mode: "lines",
    line: rank < LEADERS ? { color: PALETTE[rank], width: 2.2 } : { color: `${GREY}77`, width: 1 },
  }));
  const bgcolor = getComputedStyle(chart.closest(".card")).backgroundColor;
  const annotations = axes.flatMap((axis, x) =>
    axis.ticks.map((value) => ({
      x,
      y: axis.height(value),
      text: plain(text(value)),
      showarrow: false,
      xanchor: "left",
      xshift: 2,
      bgcolor,
    })),
  );
  return plot(chart, traces.reverse(), {
    annotations,
    xaxis: {
      tickvals: [...titles.keys()],
      ticktext: titles.map(plain),
      range: [-0.1, names.length + 0.3],
      gridcolor: GREY,
      fixedrange: true,
    },
    yaxis: { visible: false, range: [-0.06, 1.06], fixedrange: true },
  });
}
