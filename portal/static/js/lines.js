// The lines of the diff that a comment can sit on, and picking some by key, mouse or touch.
// A place is written as the server reads it: "path:12", "path:10-12" or "path:old 7".

import { current } from "./cards.js";

const ROWS = "[data-path] > .diff > .code"; // Not the unchanged lines that were expanded: hosts take no comment there.
const fileOf = (row) => row.closest("[data-path]");
const numberOf = (row, side) => Number(row.dataset.line.split(",")[side === "old" ? 0 : 1]);
const rowsIn = (root) => [...root.querySelectorAll(ROWS)];
const byId = (id) => document.getElementById(id);

export const fileCalled = (path) => [...document.querySelectorAll("[data-path]")].find((file) => file.dataset.path === path);

export function readPlace(text) {
  const [, path, old, first, last] = text?.trim().match(/^(.+?)\s*:\s*(old\s*)?(\d+)(?:\s*(?:-|–|to)\s*(\d+))?$/i) ?? [];
  const numbers = [Number(first), Number(last ?? first)];
  return path && { path, side: old ? "old" : "new", first: Math.min(...numbers), last: Math.max(...numbers) };
}

const writePlace = ({ path, side, first, last }) => `${path}:${side === "old" ? "old " : ""}${first < last ? `${first}-` : ""}${last}`;
export const plainPlace = (text) => (readPlace(text) ? writePlace(readPlace(text)) : "");

// The rows of a place that are on the page.
export function rowsAt(text) {
  const place = readPlace(text);
  const file = place && fileCalled(place.path);
  return file ? rowsIn(file).filter((row) => numberOf(row, place.side) >= place.first && numberOf(row, place.side) <= place.last) : [];
}

// The place from one row to another. It is on the old side only if it holds no added line and some removed one.
export function placeOf(one, other = one) {
  const rows = rowsIn(fileOf(one));
  const ends = [rows.indexOf(one), rows.indexOf(rows.includes(other) ? other : one)];
  const spanned = rows.slice(Math.min(...ends), Math.max(...ends) + 1);
  const has = (kind) => spanned.some((row) => row.classList.contains(kind));
  const side = has("removed") && !has("added") ? "old" : "new";
  const numbers = spanned.map((row) => numberOf(row, side)).filter(Boolean);
  return writePlace({ path: fileOf(one).dataset.path, side, first: numbers[0], last: numbers.at(-1) });
}

// Where a place in the diff of an earlier review is in this one's. Empty if its code is gone, and undefined on an error.
export async function placeNow(place, earlier) {
  if (!place) return "";
  const query = new URLSearchParams({ place, from: earlier ?? "" });
  const answer = fetch(`/reviews/${byId("desk").dataset.review}/place/?${query}`).then((response) => response.json());
  return (await answer.catch(() => undefined))?.place;
}

let picking; // { from, to, hasTapped, done, cancelled } while lines are being picked.

function showPicked() {
  for (const row of document.querySelectorAll(".picked")) row.classList.remove("picked");
  if (byId("picking")) byId("picking").hidden = !picking;
  if (!picking) return;
  const place = placeOf(picking.from, picking.to);
  for (const row of rowsAt(place)) row.classList.add("picked");
  byId("picked").textContent = place;
}

// Lets the person pick lines, beginning at `place` or else where they are reading. False if no line is on the page.
export function pick(place, done, cancelled = () => {}) {
  const rows = rowsIn(document).filter((row) => row.checkVisibility());
  const isOnScreen = (row) => row && row.getBoundingClientRect().top > 40 && row.getBoundingClientRect().bottom < innerHeight;
  const inFocusedFile = document.activeElement.matches("summary") ? rowsIn(document.activeElement.parentElement) : [];
  const near = [...inFocusedFile, rowsAt(place).at(-1), ...rows].filter((row) => rows.includes(row));
  const start = near.find(isOnScreen) ?? near[0];
  if (!start) return false;
  picking = { from: start, to: start, done, cancelled };
  document.activeElement.blur();
  showPicked();
  start.scrollIntoView({ block: "nearest" });
  return true;
}

export function finishPicking(isWanted) {
  const ended = picking;
  picking = undefined;
  showPicked();
  if (ended) isWanted ? ended.done(placeOf(ended.from, ended.to)) : ended.cancelled();
}

function moveCursor(step, extend) {
  const rows = rowsIn(extend ? fileOf(picking.to) : document).filter((row) => row.checkVisibility());
  picking.to = rows[rows.indexOf(picking.to) + step] ?? picking.to;
  if (!extend) picking.from = picking.to;
  showPicked();
  picking.to.scrollIntoView({ block: "nearest" });
}

// While lines are being picked, no key reaches the drafts.
function onKey(event) {
  if (!picking || event.ctrlKey || event.metaKey || event.key === "Tab") return;
  if (event.target.matches("textarea, input, select")) return finishPicking(false);
  event.stopPropagation();
  if (event.target.matches("a, button, summary") && ["Enter", " "].includes(event.key)) return;
  const step = { j: 1, arrowdown: 1, k: -1, arrowup: -1 }[event.key.toLowerCase()];
  if (!step && !["Enter", "Escape"].includes(event.key)) return;
  event.preventDefault();
  step ? moveCursor(step, event.shiftKey) : finishPicking(event.key === "Enter");
}

// Calls `chosen(place)` when a line number is clicked or dragged over, and `extended(row)` on a Shift-click.
export function onLineNumbers(chosen, extended) {
  const rowOf = (event) => "mayAdd" in byId("desk").dataset && event.target.closest?.(ROWS);
  let pressed;
  document.addEventListener("keydown", onKey, { capture: true });
  document.addEventListener("pointerdown", (event) => (pressed = event.target.matches("b") && rowOf(event)));
  document.addEventListener("pointerup", (event) => {
    if (!picking && pressed && rowOf(event) && rowOf(event) !== pressed) chosen(placeOf(pressed, rowOf(event)));
  });
  document.addEventListener("click", (event) => {
    const row = rowOf(event);
    if (row && picking) {
      const isSecond = (event.shiftKey || picking.hasTapped) && fileOf(row) === fileOf(picking.from);
      Object.assign(picking, { from: isSecond ? picking.from : row, to: row, hasTapped: !isSecond });
      showPicked();
    } else if (row && event.target.matches("b")) {
      event.shiftKey && current()?.matches("[data-own]") ? extended(row) : chosen(placeOf(row));
    }
  });
}
