// One job: its settings, command, attempts, log, images and videos.

import { actionButtons } from "../actions.js";
import { changed, query } from "../address.js";
import { arrange, card, el, faint, fill, latest, place, table, tag } from "../dom.js";
import { Follower } from "../server.js";

export function create() {
  const actions = actionButtons();
  const heading = el("div");
  const facts = el("div");
  const logNote = el("p", { class: "faint" });
  const log = el("pre", { id: "log", tabindex: 0, "aria-label": "Log" });
  const logCard = card("Log", logNote, log);
  const mediaNote = el("p", { class: "faint" });
  const gallery = el("div", { class: "media" });
  let figures = new Map();

  function draw(job) {
    const status = job.status ?? {};
    const summary = [place(status), latest(status), status.error].filter(Boolean).join(". ");
    fill(
      heading,
      el("h1", {}, job.address),
      el("p", {}, tag(job.state), status.isOutdated && tag("outdated"), summary),
    );
    actions.update([{ ...job, isOurs: Boolean(job.status) }]);
    const settings = card("Settings", table(["Name", "Value"], job.settings));
    fill(facts, el("div", { class: "grid" }, settings, commandCard(job)), attemptsCard(job));
    logCard.hidden = !job.status;
    if (job.status) drawLog(job);
    drawMedia(job);
  }

  function drawLog(job) {
    logNote.textContent = logSentence(job);
    log.hidden = !job.log;
    if (log.textContent === job.log) return;
    const isAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 20;
    log.textContent = job.log;
    if (isAtEnd) log.scrollTop = log.scrollHeight;
  }

  // A figure is kept while its file is the same, so that a video goes on playing.
  function drawMedia(job) {
    const before = figures;
    figures = new Map();
    for (const { path, type, modified } of job.media) {
      const address = `/api/file?${new URLSearchParams({ source: query().get("source"), job: job.address, path, modified })}`;
      figures.set(address, before.get(address) ?? figure(address, path, type));
    }
    arrange(gallery, [...figures.values()]);
    mediaNote.textContent = "";
    if (!job.mediaCount)
      mediaNote.textContent =
        "There are none. Any that the job saves in its folder will appear here.";
    if (job.mediaCount > figures.size)
      mediaNote.textContent = `These are the newest ${figures.size} of ${job.mediaCount}.`;
  }

  const buttons = el("div", { class: "controls" }, actions.buttons);
  const content = el(
    "div",
    { hidden: true },
    heading,
    buttons,
    facts,
    logCard,
    card("Images and videos", mediaNote, gallery),
  );
  const follower = new Follower(content, draw);
  return {
    element: follower.element,
    show: (signal) => follower.follow(`/api/job?${query()}`, signal, 3000),
  };
}

function commandCard(job) {
  const line = (label, value) => value && el("p", {}, faint(`${label} `), value);
  return card(
    "Command",
    job.command
      ? el("pre", {}, job.command)
      : el("p", {}, "This result is from elsewhere, so its command is not known."),
    line("Folder", job.folder),
    line("Commit", job.commit),
    line("Code", job.code),
  );
}

function attemptsCard(job) {
  if (!job.attempts?.length) return null;
  const rows = job.attempts.map((attempt) => [
    el(
      "a",
      { href: changed({ attempt: attempt.number < job.attempts.length && attempt.number }) },
      `Attempt ${attempt.number}`,
    ),
    tag(attempt.state),
    place(attempt),
    attempt.started && new Date(1000 * attempt.started).toLocaleString(),
    attempt.took,
    attempt.exitCode,
    attempt.error,
  ]);
  return card(
    "Attempts",
    table(["Log", "State", "Where", "Started", "Took", "Exit code", "Error"], rows),
  );
}

function logSentence(job) {
  if (!job.attempt) return "The job has not started. Its log will appear here.";
  if (job.isLogCut)
    return `This is the end of attempt ${job.attempt}. gen-sweep logs shows all of it.`;
  return job.log
    ? `This is attempt ${job.attempt}.`
    : `Attempt ${job.attempt} has printed nothing.`;
}

function figure(address, path, type) {
  const media = type.startsWith("video")
    ? el("video", { src: address, controls: true, preload: "metadata" })
    : el("img", { src: address, alt: path, loading: "lazy" });
  return el("figure", {}, media, el("figcaption", {}, el("a", { href: address }, path)));
}
