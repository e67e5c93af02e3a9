// The buttons that change a sweep. Each asks first.

import { query } from "./address.js";
import { el } from "./dom.js";
import { request } from "./server.js";

const ACTIONS = {
  stop: {
    label: "Stop",
    effect: "A running job gets time to save. A pending job will not start.",
    fits: (state) => state === "running" || state === "pending",
  },
  rerun: {
    label: "Rerun",
    effect:
      "Each job starts again from nothing, with the experiment and the code as they are now. " +
      "Its present output is moved to earlier/ in the run folder. Jobs of later stages that " +
      "were made from it become stale, and leave the table until they are launched again. " +
      "A running job is left alone.",
    fits: (state) => state !== "not launched" && state !== "running",
  },
  first: {
    label: "Move to front",
    effect: "These jobs will start before the other pending ones.",
    fits: (state) => state === "pending",
  },
};

/** Return the buttons, and an `update` that enables those which fit the jobs that are chosen. */
export function actionButtons() {
  let chosen = [];
  const buttons = Object.entries(ACTIONS).map(([action, { label }]) =>
    el("button", { name: action, disabled: true, onclick: () => confirm(action, chosen) }, label),
  );
  function update(jobs) {
    chosen = jobs;
    for (const button of buttons) {
      button.disabled = !jobs.some((job) => job.isOurs && ACTIONS[button.name].fits(job.state));
    }
  }
  return { buttons, update };
}

function confirm(action, jobs) {
  const { label, effect } = ACTIONS[action];
  const order = { source: query().get("source"), action, jobs: jobs.map((job) => job.address) };
  const what = jobs.length === 1 ? order.jobs[0] : `${jobs.length} jobs`;
  const dialog = el(
    "dialog",
    { "aria-label": label, onclose: () => dialog.remove() },
    el("h2", {}, `${label}: ${what}?`),
    el("p", {}, effect),
    el(
      "div",
      { class: "controls" },
      el("button", { name: "cancel", autofocus: true, onclick: () => dialog.close() }, "Cancel"),
      el("button", { name: "confirm", onclick: () => send(order, dialog) }, label),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
}

async function send(order, dialog) {
  dialog.close();
  const message = document.getElementById("message");
  message.textContent = "Working…";
  try {
    const response = await request("/api/act", { method: "POST", body: JSON.stringify(order) });
    message.textContent = (await response.json()).message;
    dispatchEvent(new PopStateEvent("popstate")); // this draws the view again
  } catch (error) {
    message.textContent = error.message;
  }
}
