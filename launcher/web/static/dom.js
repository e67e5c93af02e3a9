// Building the page. Every string becomes a text node, so that no name or log is read as HTML.

import { viewAddress } from "./address.js";

/** Make an element. An attribute such as `onclick` is a listener, and an empty child is skipped. */
export function el(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (isShown(value)) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...children.flat(Infinity).filter(isShown));
  return element;
}

function isShown(value) {
  return value !== null && value !== undefined && value !== false;
}

const FOCUSABLE = "a, button, input, select, summary, [tabindex]";

/** Replace an element's content if it has changed, and keep the focus and the scrolling. */
export function fill(parent, ...children) {
  const fresh = el("div", {}, children);
  if (fresh.innerHTML === parent.innerHTML) return;
  const focused = [...parent.querySelectorAll(FOCUSABLE)].indexOf(document.activeElement);
  const scrolled = [...parent.querySelectorAll(".scroll")].map((box) => box.scrollLeft);
  parent.replaceChildren(...fresh.childNodes);
  parent.querySelectorAll(FOCUSABLE)[focused]?.focus({ preventScroll: true });
  parent.querySelectorAll(".scroll").forEach((box, place) => {
    if (scrolled[place]) box.scrollLeft = scrolled[place];
  });
}

/** Give a parent these children, without moving any that is already in its place. */
export function arrange(parent, children) {
  for (const child of [...parent.children]) {
    if (!children.includes(child)) child.remove();
  }
  children.forEach((child, place) => {
    if (parent.children[place] !== child)
      parent.insertBefore(child, parent.children[place] ?? null);
  });
}

export function card(title, ...children) {
  return el("section", { class: "card" }, el("h2", {}, title), children);
}

export function table(headers, rows) {
  const head = headers.map((header) => (header.tagName ? header : el("th", {}, header)));
  const body = rows.map((row) =>
    el(
      "tr",
      {},
      row.map((cell) => el("td", {}, cell)),
    ),
  );
  const whole = el("table", {}, el("thead", {}, el("tr", {}, head)), el("tbody", {}, body));
  return el("div", { class: "scroll" }, whole);
}

export function notes(sentences) {
  if (!sentences.length) return null;
  return el(
    "ul",
    { class: "notes" },
    sentences.map((sentence) => el("li", {}, sentence)),
  );
}

export function empty(sentence) {
  return el("p", { class: "state" }, sentence);
}

export function faint(text) {
  return el("span", { class: "faint" }, text);
}

export function tag(state, text = state) {
  return el("span", { class: "tag", "data-state": state }, text);
}

export function jobLink(job, changes = {}) {
  const name = job.slice(job.indexOf("/") + 1).replace(/^([0-9a-f]{8})[0-9a-f]{8}$/, "$1");
  return el("a", { href: viewAddress("job", { job, ...changes }), title: job }, name);
}

export function number(value) {
  if (value === null || value === undefined) return "";
  if (Number.isInteger(value)) return value.toLocaleString("en");
  return String(Number(value.toPrecision(4)));
}

/** Say where a job runs. */
export function place(job) {
  const parts = [
    job.host,
    job.gpu && `GPU ${job.gpu}`,
    job.allocation && `Slurm ${job.allocation}`,
  ];
  if (job.isReachable === false) parts.push("not answering");
  return parts.filter(Boolean).join(", ");
}

/** Say how far a running job has come. */
export function latest(job) {
  const parts = [];
  if (job.metric) parts.push(`${job.metric} ${number(job.value) || "NaN"}`); // JSON has no NaN
  if (job.step) parts.push(`step ${number(job.step)}`);
  if (job.progress) parts.push(`${Math.round(100 * job.progress)}%`);
  if (job.silence) parts.push(`silent for ${job.silence}`);
  return parts.join(", ");
}
