// Two jobs: the difference in their settings and their code.

import { query } from "../address.js";
import { card, el, faint, fill, jobLink, table } from "../dom.js";
import { Follower } from "../server.js";

export function create() {
  const content = el("div");
  const follower = new Follower(content, (data) => {
    const headers = ["Name", ...data.jobs.map((job) => el("th", {}, jobLink(job)))];
    const different = data.different.map((row) => row.map((value) => value ?? faint("not set")));
    fill(
      content,
      card(
        "Settings that differ",
        different.length ? table(headers, different) : "Their settings are the same.",
      ),
      card("Code", code(data.code)),
      data.same.length > 0 &&
        card(
          "Shared settings",
          table(
            ["Name", "Value"],
            data.same.map((row) => row.slice(0, 2)),
          ),
        ),
    );
  });
  return {
    element: follower.element,
    show: (signal) => follower.follow(`/api/compare?${query()}`, signal),
  };
}

function code(diff) {
  if (diff === null)
    return "One of them has no record of its code. A job gets one when it runs here.";
  if (!diff) return "They ran the same code.";
  const kinds = { "+": "added", "-": "removed", "@": "faint" };
  return el(
    "pre",
    { tabindex: 0 },
    diff.split("\n").map((line) => el("span", { class: kinds[line[0]] }, `${line}\n`)),
  );
}
