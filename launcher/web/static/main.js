// Showing the view that the address names.
//
// A view's module exports `create(sources)`. That returns its `element`, and a `show(signal)` that
// is called whenever the address changes. The signal aborts at the next change.

import { changed, go, query, viewAddress } from "./address.js";
import { release } from "./charts.js";
import { el, empty, fill } from "./dom.js";
import { repeat, request } from "./server.js";
import * as compare from "./views/compare.js";
import * as curves from "./views/curves.js";
import * as job from "./views/job.js";
import * as jobs from "./views/jobs.js";
import * as overview from "./views/overview.js";
import * as search from "./views/search.js";
import * as table from "./views/table.js";

const VIEWS = new Map(Object.entries({ overview, curves, table, search, jobs, job, compare }));
const TABS = {
  overview: "Overview",
  curves: "Curves",
  table: "Table",
  search: "Search",
  jobs: "Jobs",
};

const main = document.getElementById("view");
const sourceMenu = document.getElementById("source");
const themeMenu = document.getElementById("theme");
let sources = null;
let shown = {};
let following = new AbortController();

function show() {
  following.abort();
  following = new AbortController();
  sourceMenu.hidden = !sources?.length;
  if (!sources?.length) {
    shown = {};
    fill(
      main,
      empty(
        "There is no sweep under runs/ yet. Start one with gen-sweep run, and it will appear here.",
      ),
    );
    return;
  }
  if (!query().has("source")) history.replaceState(null, "", changed({ source: sources[0] }));
  const source = query().get("source");
  const name = VIEWS.has(query().get("view")) ? query().get("view") : "overview";
  document.title = `${source}: ${name} · gen-sweep`;
  fill(
    sourceMenu,
    sources.map((value) => el("option", { value }, value)),
  );
  sourceMenu.value = source;
  showTabs(name in TABS ? name : "jobs");

  const identity = JSON.stringify([name, source, sources, query().getAll("job")]);
  if (shown.identity !== identity) {
    const hadFocus = main.contains(document.activeElement);
    release(main);
    document.getElementById("message").textContent = "";
    shown = { identity, view: VIEWS.get(name).create(sources) };
    main.replaceChildren(shown.view.element);
    if (hadFocus) main.focus();
  }
  shown.view.show(following.signal);
}

function showTabs(current) {
  const links = Object.entries(TABS).map(([name, label]) =>
    el("a", { href: viewAddress(name), "aria-current": name === current && "page" }, label),
  );
  fill(document.getElementById("tabs"), links);
}

async function findSources() {
  try {
    const found = await (await request("/api/sources")).json();
    if (JSON.stringify(found) !== JSON.stringify(sources)) {
      sources = found;
      show();
    }
  } catch (error) {
    if (!shown.view) {
      sources = null;
      fill(main, el("p", { class: "error" }, error.message));
    }
  }
  return shown.view ? 15000 : 2000;
}

addEventListener("popstate", show);
addEventListener("click", (event) => {
  const address = event.target.closest("a")?.getAttribute("href");
  if (address?.startsWith("?") && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    go(address);
  }
});
sourceMenu.addEventListener("change", () => {
  const view = query().get("view");
  go(viewAddress(view in TABS ? view : "jobs", { source: sourceMenu.value }));
});
themeMenu.addEventListener("change", () => {
  localStorage.theme = document.documentElement.dataset.theme = themeMenu.value;
  show();
});
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", show);

themeMenu.value = document.documentElement.dataset.theme = localStorage.theme ?? "";
repeat(new AbortController().signal, findSources);
