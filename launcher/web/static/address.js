// The page's state lives in its address, so that every view can be bookmarked.

export function query() {
  return new URLSearchParams(location.search);
}

/** Return an address with some changes. A list repeats its name, and an empty value removes it. */
export function changed(changes, base = query()) {
  for (const [name, value] of Object.entries(changes)) {
    base.delete(name);
    for (const item of [value].flat()) {
      if (item) base.append(name, item);
    }
  }
  return `?${base}`;
}

/** Return the address of another view. Within one source, the filter and the metrics carry over. */
export function viewAddress(view, changes = {}) {
  const now = query();
  const kept = { source: now.get("source") };
  if (!changes.source || changes.source === kept.source) {
    for (const name of ["where", "metric", "group"]) kept[name] = now.getAll(name);
  }
  return changed({ view, ...kept, ...changes }, new URLSearchParams());
}

export function go(address) {
  history.pushState(null, "", address);
  dispatchEvent(new PopStateEvent("popstate"));
}

export function choose(changes) {
  go(changed(changes));
}
