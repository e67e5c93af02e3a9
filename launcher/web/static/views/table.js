// The report's table, with a row for each setting.

import { changed, choose, query } from "../address.js";
import { controls, question, select, toggle } from "../controls.js";
import { card, el, faint, fill, notes, table } from "../dom.js";
import { Follower } from "../server.js";

const SCORES = { "": "final", best: "best", auc: "area under the curve" };
const EXPORTS = { markdown: "Markdown", latex: "LaTeX", csv: "CSV", json: "JSON" };

export function create() {
  const asked = question();
  const bar = controls(
    ...asked.items,
    select("Score", "score", SCORES),
    toggle("Count unfinished jobs", "unfinished"),
    toggle("Every launched job", "all"),
  );
  const content = el("div");
  const follower = new Follower(content, (data) => {
    asked.offer(data, data.tables);
    const links = Object.entries(EXPORTS).map(([format, label]) =>
      el("a", { class: "button", href: `/api/export${changed({ format })}` }, label),
    );
    fill(
      content,
      data.tables.map(sheetCard),
      el("div", { class: "controls" }, "Export", links),
      notes(data.notes),
    );
  });
  return {
    element: el("div", {}, bar.element, follower.element),
    show(signal) {
      bar.update();
      follower.follow(`/api/table?${query()}`, signal);
    },
  };
}

function sheetCard(sheet) {
  const names = ["Setting", ...sheet.headers];
  const column = names.indexOf(query().get("sort"));
  const isDescending = query().has("descending");
  const headers = names.map((name, place) => {
    const isSorted = place === column;
    const descending = isSorted ? !isDescending : place > 0 && !sheet.minimize; // the best come first
    const button = el(
      "button",
      { onclick: () => choose({ sort: name, descending: descending && "1" }) },
      name,
    );
    return el(
      "th",
      { "aria-sort": isSorted && (isDescending ? "descending" : "ascending") },
      button,
    );
  });
  const rows = sorted(sheet.rows, column, isDescending ? -1 : 1).map((row) => [
    row.name,
    ...row.cells.map(cell),
  ]);
  const caption = `${sheet.caption}. Bold marks the best, and those within its noise.`;
  return card(sheet.metric, table(headers, rows), el("p", { class: "faint" }, caption));
}

function cell({ text, seeds, isBest }) {
  return [el(isBest ? "strong" : "span", {}, text), seeds && faint(` (${seeds})`)];
}

/** Sort by a column. Rows with no number there come last either way. */
function sorted(rows, column, sign) {
  if (column < 0) return rows;
  if (column === 0)
    return rows.toSorted((a, b) => sign * a.name.localeCompare(b.name, "en", { numeric: true }));
  const value = (row) =>
    row.cells[column - 1].mean ?? parseFloat(row.cells[column - 1].text.replaceAll(",", ""));
  const scored = rows.filter((row) => !Number.isNaN(value(row)));
  return [
    ...scored.sort((a, b) => sign * (value(a) - value(b))),
    ...rows.filter((row) => Number.isNaN(value(row))),
  ];
}
