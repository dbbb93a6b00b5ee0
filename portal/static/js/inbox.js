// The inbox updates itself without moving a row: one that has gone is struck through, and new ones wait behind a button.

import { onKeys } from "./keyboard.js";
import * as typing from "./typing.js";

const arrivals = document.getElementById("arrivals");
const rowsOf = (list) => new Map([...list.querySelectorAll("[data-row]")].map((row) => [row.dataset.row, row]));
const list = () => document.getElementById("list");
let newest;

function showNewest() {
  list().replaceWith(newest);
  arrivals.hidden = true;
}

function update(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  const place = [...shown.querySelectorAll("a")].indexOf(document.activeElement);
  const copy = fresh.cloneNode(true);
  shown.replaceWith(copy);
  copy.querySelectorAll("a")[place]?.focus({ preventScroll: true });
}

function merge() {
  const shown = rowsOf(list());
  const fresh = rowsOf(newest);
  if (!shown.size && fresh.size) return showNewest();
  update(document.getElementById("tabs"), newest.querySelector("#tabs"));
  for (const [url, row] of shown) fresh.has(url) ? update(row, fresh.get(url)) : row.classList.add("gone");
  const added = [...fresh.keys()].filter((url) => !shown.has(url)).length;
  const isSame = [...shown.keys()].join() === [...fresh.keys()].join();
  const words = added ? `Show ${added} new` : "Refresh the list";
  if (arrivals.textContent !== words) arrivals.textContent = words;
  arrivals.hidden = isSame;
}

let wasAway = false;
let version = ""; // While the server has the same one, it answers 204.
const refresh = document.getElementById("refresh");
refresh.addEventListener("htmx:beforeRequest", (event) => document.hidden && event.preventDefault());
refresh.addEventListener("htmx:configRequest", (event) => (event.detail.headers["Inbox-Version"] = wasAway ? "" : version));
refresh.addEventListener("htmx:afterRequest", (event) => {
  if (event.detail.xhr.status !== 200) return;
  const fresh = new DOMParser().parseFromString(event.detail.xhr.response, "text/html").getElementById("list");
  if (!fresh) return;
  newest = fresh;
  version = event.detail.xhr.getResponseHeader("Inbox-Version");
  wasAway ? showNewest() : merge();
  wasAway = false;
});

// Someone who comes back to this tab is not reading it yet.
document.addEventListener("visibilitychange", () => {
  if (document.hidden) return;
  wasAway = true;
  htmx.trigger(refresh, "refresh");
});

arrivals.addEventListener("click", showNewest);
document.getElementById("filters").addEventListener("change", (event) => {
  if (event.target.matches("select")) event.currentTarget.requestSubmit();
});
document.getElementById("search").addEventListener("keydown", (event) => event.key === "Escape" && event.target.blur());

function move(step) {
  const links = [...document.querySelectorAll("[data-row] a")];
  links[Math.max(0, Math.min(links.length - 1, links.indexOf(document.activeElement) + step))]?.focus();
}

typing.resume();
onKeys({ j: () => move(1), k: () => move(-1), "/": () => document.getElementById("search").focus() });
