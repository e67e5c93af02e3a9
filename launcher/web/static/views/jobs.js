// The list of jobs, from which some can be compared, stopped, rerun or moved to the front.

import { actionButtons } from "../actions.js";
import { changed, go, query, viewAddress } from "../address.js";
import { controls, filter, select } from "../controls.js";
import { el, empty, faint, fill, jobLink, latest, place, table, tag } from "../dom.js";
import { Follower } from "../server.js";

const STATES = [
  "pending",
  "running",
  "done",
  "failed",
  "stopped",
  "lost",
  "pruned",
  "stale",
  "not launched",
];

export function create() {
  let shown = [];
  let ticked = new Set();
  const chosen = () => shown.filter((job) => ticked.has(job.address));
  const actions = actionButtons();
  const openComparison = () =>
    go(viewAddress("compare", { job: chosen().map((job) => job.address) }));
  const compare = el(
    "button",
    { name: "compare", disabled: true, onclick: openComparison },
    "Compare two",
  );
  const states = { "": "any", ...Object.fromEntries(STATES.map((state) => [state, state])) };
  const bar = controls(filter(), select("State", "state", states), compare, ...actions.buttons);

  function showTicks() {
    ticked = new Set(chosen().map((job) => job.address)); // no action reaches a job out of sight
    for (const box of content.querySelectorAll("tbody input")) box.checked = ticked.has(box.value);
    for (const box of content.querySelectorAll("thead input"))
      box.checked = ticked.size === shown.length;
    compare.disabled = ticked.size !== 2;
    actions.update(chosen());
  }

  function tick({ target }) {
    const addresses = target.closest("thead") ? shown.map((job) => job.address) : [target.value];
    for (const address of addresses) {
      if (target.checked) ticked.add(address);
      else ticked.delete(address);
    }
    showTicks();
  }

  const content = el("div", { class: "card", onchange: tick });
  const follower = new Follower(content, (data) => {
    shown = data.jobs;
    if (shown.length) fill(content, jobTable(shown), pages(data));
    else
      fill(
        content,
        empty("There is no such job. Clear the filter and the state, or launch the sweep."),
      );
    showTicks();
  });
  return {
    element: el("div", {}, bar.element, follower.element),
    show(signal) {
      bar.update();
      follower.follow(`/api/jobs?${query()}`, signal);
    },
  };
}

function jobTable(jobs) {
  const all = el(
    "th",
    {},
    el("input", { type: "checkbox", "aria-label": "Choose all on this page" }),
  );
  const rows = jobs.map((job) => [
    el("input", { type: "checkbox", value: job.address, "aria-label": `Choose ${job.address}` }),
    jobLink(job.address),
    [tag(job.state), job.isOutdated && tag("outdated")],
    job.label,
    place(job),
    latest(job) || job.error,
  ]);
  return table([all, "Job", "State", "Settings", "Where", "Latest"], rows);
}

function pages({ page, pages, total }) {
  const link = (label, number) => el("a", { href: changed({ page: number }) }, label);
  return el(
    "p",
    { class: "controls" },
    faint(`Jobs: ${total}. Page ${page} of ${pages}.`),
    page > 1 && link("Previous", page - 1),
    page < pages && link("Next", page + 1),
  );
}
