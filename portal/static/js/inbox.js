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

const here = () => location.pathname + location.search;
let address = here(); // Of the list that is shown, or is being fetched.
let isUnread = false; // Whether the next list can replace this one whole.
let isFiltering = false;
let version = ""; // While the server has the same one, it answers 204.
const refresh = document.getElementById("refresh");
refresh.addEventListener("htmx:beforeRequest", (event) => document.hidden && event.preventDefault());
refresh.addEventListener("htmx:configRequest", ({ detail }) => {
  detail.path = address;
  detail.headers["Inbox-Version"] = isUnread ? "" : version;
});
refresh.addEventListener("htmx:afterRequest", (event) => {
  if (event.detail.xhr.status !== 200 || event.detail.requestConfig.path !== address) return;
  const fresh = new DOMParser().parseFromString(event.detail.xhr.response, "text/html").getElementById("list");
  if (!fresh) return;
  newest = fresh;
  version = event.detail.xhr.getResponseHeader("Inbox-Version");
  isUnread ? showNewest() : merge();
  if (isFiltering) document.getElementById("filtered").textContent = `${rowsOf(fresh).size} shown`;
  isUnread = isFiltering = false;
});

function fetchAfresh() {
  isUnread = true;
  htmx.trigger(refresh, "refresh");
}

// Someone who comes back to this tab is not reading it yet.
document.addEventListener("visibilitychange", () => document.hidden || fetchAfresh());

function followAddress() {
  address = here();
  arrivals.hidden = isFiltering = true;
  fetchAfresh();
}

// Each arrow key is a change. All those made in one visit to a filter are one step for the Back button.
const filters = document.getElementById("filters");
let choosingIn;
filters.addEventListener("focusout", () => (choosingIn = undefined));
filters.addEventListener("change", ({ target }) => {
  if (!target.matches("select")) return;
  const query = new URLSearchParams([...new FormData(filters)].filter(([, value]) => value));
  history[choosingIn === target ? "replaceState" : "pushState"](null, "", `?${query}`);
  choosingIn = target;
  followAddress();
});

addEventListener("popstate", () => {
  if (here() === address) return; // A link within the page.
  const query = new URLSearchParams(location.search);
  for (const field of filters.querySelectorAll("select, [type=search]")) field.value = query.get(field.name) ?? "";
  choosingIn = undefined;
  followAddress();
});

arrivals.addEventListener("click", showNewest);
document.getElementById("search").addEventListener("keydown", (event) => event.key === "Escape" && event.target.blur());

function move(step) {
  const links = [...document.querySelectorAll("[data-row] a, .pager [rel=next]")];
  links[Math.max(0, Math.min(links.length - 1, links.indexOf(document.activeElement) + step))]?.focus();
}

typing.resume();
onKeys({ j: () => move(1), k: () => move(-1), "/": () => document.getElementById("search").focus() });
