// Asking the server, and asking again while the page is visible.

import { el, empty, fill, notes } from "./dom.js";

const POLL_MILLISECONDS = 2000;

/** Fetch an address, or throw an error that says what the user can do. */
export async function request(address, options) {
  let response;
  try {
    response = await fetch(address, options);
  } catch {
    throw new Error(
      "The server does not answer. Check that gen-sweep web and your ssh tunnel are still running.",
    );
  }
  if (response.status === 400) {
    const { error } = await response.json();
    throw new Error(`Error: ${error}`);
  }
  if (response.status === 403) throw new Error(await response.text());
  if (!response.ok)
    throw new Error("The server has failed. The terminal of gen-sweep web shows why.");
  return response;
}

/** Call `step` until the signal aborts. It may return how many milliseconds to wait. */
export async function repeat(signal, step) {
  while (!signal.aborted) {
    const wait = (await step()) ?? POLL_MILLISECONDS;
    await new Promise((resolve) => setTimeout(resolve, wait));
    if (document.hidden) {
      await new Promise((resolve) =>
        document.addEventListener("visibilitychange", resolve, { once: true }),
      );
    }
  }
}

/** A part of the page that follows the server, and shows when it is loading or has failed. */
export class Follower {
  constructor(content, draw) {
    this.content = content;
    this.draw = draw;
    this.state = el("div", { role: "status" }, empty("Loading…"));
    this.warnings = el("div");
    this.element = el("div", {}, this.state, content, this.warnings);
  }

  /** Draw the data at an address whenever it changes. A slow answer is asked for less often. */
  follow(address, signal, longestWait = 30000) {
    let version = "";
    let drawn = null;
    this.element.ariaBusy = "true";
    repeat(signal, async () => {
      const began = performance.now();
      try {
        const response = await request(address, { signal, headers: { "X-Seen": version } });
        const text = await response.text();
        const took = performance.now() - began;
        if (signal.aborted) return 0;
        fill(this.state);
        this.content.hidden = false;
        if (response.status === 204) return POLL_MILLISECONDS;
        const data = JSON.parse(text);
        if (text !== drawn) await this.draw(data);
        fill(this.warnings, notes(data.warnings));
        version = response.headers.get("X-Version") ?? "";
        drawn = text;
        return data.unread ? 0 : Math.min(longestWait, Math.max(POLL_MILLISECONDS, 25 * took));
      } catch (error) {
        if (signal.aborted) return 0;
        fill(this.state, el("p", { class: "error" }, error.message));
        this.content.hidden = drawn === null; // what is left there answers another question
        return 2 * POLL_MILLISECONDS;
      } finally {
        if (!signal.aborted) this.element.ariaBusy = "false";
      }
    });
  }
}
