// What the charts share. Plotly is large, so it is loaded only by a view that draws one.

import { el } from "./dom.js";

export const PALETTE = [
  "#2f7ed8",
  "#e8820c",
  "#1fa37a",
  "#d6499a",
  "#8a6fe0",
  "#b5a300",
  "#22b2d1",
  "#dd4b39",
  "#a5744f",
  "#74b33a",
];
export const GREY = "#8b94a3";

let loading;

export function loadPlotly() {
  loading ??= new Promise((resolve, reject) => {
    const onerror = () => {
      loading = null;
      reject(new Error("The chart library did not load. Reload the page."));
    };
    document.head.append(el("script", { src: "/plotly.min.js", onload: resolve, onerror }));
  });
  return loading;
}

/** Plotly reads tags in any label, and `%{...}` in a hover. A user's text must go through this. */
export function plain(text) {
  return String(text).replace(/[&<>%]/g, (character) => `&#${character.charCodeAt(0)};`);
}

/** Draw traces in the page's own colours. */
export function plot(element, traces, { xaxis, yaxis, ...layout }) {
  const { color, backgroundColor, fontFamily } = getComputedStyle(document.body);
  const axis = { gridcolor: `${GREY}33`, zeroline: false };
  const whole = {
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    font: { color, family: fontFamily, size: 11 },
    hoverlabel: { bgcolor: backgroundColor, font: { color } },
    modebar: { bgcolor: "rgba(0,0,0,0)", color: GREY, activecolor: color },
    margin: { l: 48, r: 10, t: 8, b: 42 },
    showlegend: false,
    hovermode: "closest",
    xaxis: { ...axis, ...xaxis },
    yaxis: { ...axis, ...yaxis },
    ...layout,
  };
  // The buttons are listed, so that none which uploads a chart can appear.
  const config = {
    responsive: true,
    displaylogo: false,
    showTips: false,
    doubleClick: "autosize",
    modeBarButtons: [["toImage"]],
  };
  return Plotly.react(element, traces, whole, config);
}

/** Release the charts within an element that is about to leave the page. */
export function release(element) {
  for (const chart of element.querySelectorAll(".js-plotly-plot")) Plotly.purge(chart);
}
