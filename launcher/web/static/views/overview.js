// Every sweep: its progress, its failures, why jobs wait, and what each GPU runs.

import { viewAddress } from "../address.js";
import { card, el, faint, fill, jobLink, latest, notes, place, table, tag } from "../dom.js";
import { Follower } from "../server.js";

const STATES = [
  "done",
  "pruned",
  "running",
  "failed",
  "lost",
  "stopped",
  "stale",
  "pending",
  "not launched",
];
const TOGETHER = "All together";

export function create(sources) {
  const parts = sources
    .filter((source) => source !== TOGETHER)
    .map((source) => {
      const content = el("div");
      const follower = new Follower(content, (data) => {
        const sweeps = data.sweeps.map((sweep) => sweepCard(sweep, source));
        fill(
          content,
          sweeps,
          data.outside.map((results) => outsideCard(results, source)),
        );
      });
      return { source, follower };
    });
  return {
    element: el(
      "div",
      {},
      parts.map((part) => part.follower.element),
    ),
    show(signal) {
      for (const { source, follower } of parts) {
        follower.follow(`/api/overview?${new URLSearchParams({ source })}`, signal);
      }
    },
  };
}

function title(name, source) {
  return el("a", { href: viewAddress("curves", { source }) }, name);
}

function sweepCard(sweep, source) {
  const states = STATES.filter((state) => sweep.counts[state]);
  const bar = states.map((state) =>
    el("span", { "data-state": state, style: `flex: ${sweep.counts[state]}` }),
  );
  const counts = states.map((state) => {
    const href = viewAddress("jobs", { source, state, where: null });
    return [
      el("a", { href, class: "tag", "data-state": state }, `${sweep.counts[state]} ${state}`),
      " ",
    ];
  });
  return card(
    title(sweep.name, source),
    el("div", { class: "bar", "aria-hidden": "true" }, bar),
    el("p", {}, counts, sweep.left && faint(`About ${sweep.left} left.`)),
    !states.length && el("p", {}, "No job has been launched. Start the sweep with gen-sweep run."),
    notes(sweep.reasons),
    section(
      "Failures",
      sweep.failures.map((failure) => failureLine(failure, source)),
    ),
    section(
      "Waiting",
      sweep.waits.map((sentence) => el("p", {}, sentence)),
    ),
    sweep.running.length > 0 && section("Running", [runningTable(sweep.running, source)]),
  );
}

function section(heading, items) {
  return items.length > 0 && [el("h3", {}, heading), items];
}

function failureLine({ count, error, jobs }, source) {
  const links = jobs.map((job) => [" ", jobLink(job, { source })]);
  return el("p", {}, tag("failed", `${count} failed`), el("code", {}, error), links);
}

function runningTable(jobs, source) {
  const byPlace = jobs.toSorted((a, b) =>
    place(a).localeCompare(place(b), "en", { numeric: true }),
  );
  const rows = byPlace.map((job) => [
    place(job),
    jobLink(job.address, { source }),
    job.label,
    latest(job),
  ]);
  return table(["Where", "Job", "Settings", "Latest"], rows);
}

function outsideCard(results, source) {
  const sentence = `Results from elsewhere: ${results.jobs}. They are only read.`;
  return card(
    title(results.name, source),
    el("p", { class: "faint" }, sentence),
    notes(results.notes),
  );
}
