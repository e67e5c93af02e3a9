// Inputs that read their value from the address, and write it there.

import { choose, query } from "./address.js";
import { el, faint, fill } from "./dom.js";

/** Return a row of controls. Its `update` makes them agree with the address. */
export function controls(...items) {
  const element = el(
    "div",
    { class: "controls" },
    items.map((item) => item.element ?? item),
  );
  return { element, update: () => items.forEach((item) => item.update?.()) };
}

function labelled(label, name, input) {
  input.name = name;
  input.addEventListener("change", () => choose({ [name]: input.value.trim(), page: null }));
  return {
    element: el("label", {}, label, input),
    update: () => (input.value = query().get(name) ?? ""),
  };
}

export function filter() {
  const placeholder = "task=hopper* lr<0.01";
  return labelled(
    "Filter",
    "where",
    el("input", { type: "search", placeholder, spellcheck: "false" }),
  );
}

export function count(label, name, placeholder) {
  return labelled(label, name, el("input", { type: "number", step: "any", placeholder }));
}

export function select(label, name, options) {
  const items = Object.entries(options).map(([value, text]) => el("option", { value }, text));
  return labelled(label, name, el("select", {}, items));
}

export function toggle(label, name) {
  const onchange = () => choose({ [name]: input.checked && "1" });
  const input = el("input", { type: "checkbox", name, onchange });
  return {
    element: el("label", {}, input, label),
    update: () => (input.checked = query().has(name)),
  };
}

/** Return a menu in which several values can be ticked. `offer` gives it its values. */
function several(label, name) {
  const ticked = () => [...menu.querySelectorAll(":checked")].map((input) => input.value);
  const menu = el("div", { class: "menu", onchange: () => choose({ [name]: ticked() }) });
  const summary = el("summary", { class: "button" }, label);
  const element = el("details", { "data-name": name }, summary, menu);
  element.addEventListener("keydown", (event) => {
    if (event.key !== "Escape") return;
    element.open = false;
    summary.focus();
  });
  let known = [];

  function offer(values, chosen = query().getAll(name)) {
    known = values;
    const boxes = [...new Set([...values, ...chosen])].map((value) =>
      el("label", {}, el("input", { type: "checkbox", value }), value),
    );
    fill(menu, boxes.length ? boxes : faint("There is nothing to choose yet."));
    for (const input of menu.querySelectorAll("input"))
      input.checked = chosen.includes(input.value);
    summary.textContent = chosen.length ? `${label} (${chosen.length})` : label;
  }
  return { element, offer, update: () => offer(known) };
}

/** Return the controls that choose metrics, jobs and groups. `offer` takes a view's answer. */
export function question() {
  const metrics = several("Metrics", "metric");
  const groups = several("Group by", "group");
  function offer(data, shown) {
    metrics.offer(
      data.metrics,
      shown.map((each) => each.metric),
    );
    groups.offer(data.parameters);
  }
  return { items: [metrics, filter(), groups], offer };
}

addEventListener("click", (event) => {
  for (const menu of document.querySelectorAll(".controls details[open]")) {
    if (!menu.contains(event.target)) menu.open = false;
  }
});
