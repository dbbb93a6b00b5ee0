// The lines of the diff that a comment can sit on, and picking some by key, mouse or touch.
// A place is written as the server reads it: "path:12", "path:10-12" or "path:old 7".

import { current, floor, isInView } from "./cards.js";
import { currentFile, fileOf, files } from "./files.js";

const ROWS = "[data-path] > .diff > .code"; // Not the unchanged lines that were expanded: hosts take no comment there.
const QUOTED = /^"(.+)"$/; // As a path is that begins or ends with a space.
const numberOf = (row, side) => Number(row.dataset.line.split(",")[side === "old" ? 0 : 1]);
const rowsIn = (root) => [...root.querySelectorAll(ROWS)];
const byId = (id) => document.getElementById(id);

// In a comparison the old numbers are not those of the review's diff, and in one of earlier revisions neither are the new.
const isCompared = (file) => "compared" in file.dataset;
const isEarlier = (file) => "earlier" in file.dataset;
export const filesCalled = (path) => files().filter((file) => file.dataset.path === path && !isEarlier(file));

export function readPlace(text) {
  const [, path, old, first, last] = text?.trim().match(/^(.+?)\s*:\s*(old\s*)?(\d+)(?:\s*(?:-|–|to)\s*(\d+))?$/i) ?? [];
  const numbers = [Number(first), Number(last ?? first)];
  return path && { path: path.replace(QUOTED, "$1"), side: old ? "old" : "new", first: Math.min(...numbers), last: Math.max(...numbers) };
}

const quoted = (path) => (path !== path.trim() || QUOTED.test(path) ? `"${path}"` : path);
const writePlace = ({ path, side, first, last }) => `${quoted(path)}:${side === "old" ? "old " : ""}${first < last ? `${first}-` : ""}${last}`;
export const plainPlace = (text) => (readPlace(text) ? writePlace(readPlace(text)) : "");

// The rows of a place that are on the page.
export function rowsAt(text) {
  const place = readPlace(text);
  const isInside = (row) => numberOf(row, place.side) >= place.first && numberOf(row, place.side) <= place.last;
  const holders = place ? filesCalled(place.path).filter((file) => place.side === "new" || !isCompared(file)) : [];
  return holders.map((file) => rowsIn(file).filter(isInside)).find((rows) => rows.length) ?? [];
}

function rowsBetween(one, other) {
  const rows = rowsIn(fileOf(one));
  const ends = [rows.indexOf(one), rows.indexOf(rows.includes(other) ? other : one)];
  const spanned = rows.slice(Math.min(...ends), Math.max(...ends) + 1);
  // Side by side, the rows of the two columns take turns.
  const column = one.closest(".split") && [".removed", ".added"].find((kind) => one.matches(kind) && other.matches(kind));
  return column ? spanned.filter((row) => row.matches(`${column}, .context`)) : spanned;
}

// The place from one row to another. It is on the old side only if it holds no added line and some removed one.
export function placeOf(one, other = one) {
  const [file, spanned] = [fileOf(one), rowsBetween(one, other)];
  const has = (kind) => spanned.some((row) => row.classList.contains(kind));
  const side = has("removed") && !has("added") && !isCompared(file) ? "old" : "new";
  let numbers = spanned.map((row) => numberOf(row, side)).filter(Boolean);
  if (!numbers.length) {
    // Lines that a push took out are in no diff of the host's, so the line that now stands there takes the comment.
    const rows = rowsIn(file);
    const nearest = [...rows.slice(rows.indexOf(one)), ...rows.toReversed()].find((row) => numberOf(row, "new"));
    numbers = [nearest ? numberOf(nearest, "new") : 1];
  }
  return writePlace({ path: file.dataset.path, side, first: numbers[0], last: numbers.at(-1) });
}

// Hands a pick on, with its last row. A place in an earlier revision comes third, since it has yet to be looked up.
function report(to, one, other = one) {
  const [place, row] = [placeOf(one, other), rowsBetween(one, other).at(-1)];
  isEarlier(fileOf(one)) ? to("", row, place) : to(place, row);
}

// Why a host would take no comment there, if it would not.
export async function problemWith(place) {
  const answer = fetch(`/reviews/${byId("desk").dataset.review}/place/?${new URLSearchParams({ check: place })}`);
  return (await answer.then((response) => response.json()).catch(() => undefined))?.problem;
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
  for (const row of rowsBetween(picking.from, picking.to)) row.classList.add("picked");
  byId("picked").textContent = placeOf(picking.from, picking.to);
}

// Lets the person pick lines, beginning at `place` or else where they are reading. False if no line is on the page.
export function pick(place, done, cancelled = () => {}) {
  const isOnScreen = (row) => row.getBoundingClientRect().top > 30 && row.getBoundingClientRect().bottom < floor();
  const here = currentFile() ? rowsIn(currentFile()).filter(isOnScreen) : [];
  const ofCard = current() && isInView(current(), 0.1) ? rowsAt(place).slice(-1) : [];
  const near = [...ofCard, ...here.filter((row) => !row.matches(".context")), ...here];
  const start = near[0] ?? rowsAt(place).at(-1) ?? rowsIn(currentFile() ?? document).find((row) => row.checkVisibility());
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
  if (ended) isWanted ? report(ended.done, ended.from, ended.to) : ended.cancelled();
}

function moveCursor(step, extend) {
  const rows = rowsIn(extend ? fileOf(picking.to) : document);
  const ahead = step > 0 ? rows.slice(rows.indexOf(picking.to) + 1) : rows.slice(0, rows.indexOf(picking.to)).reverse();
  picking.to = ahead.find((row) => row.checkVisibility()) ?? picking.to;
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

// Calls `chosen(place)` when a line number is clicked or dragged over, `extended(row)` on a Shift-click, and
// `outside(place)` when the line is not in the diff.
export function onLineNumbers(chosen, extended, outside) {
  const rowOf = (event) => "mayAdd" in byId("desk").dataset && event.target.closest?.(ROWS);
  let pressed;
  document.addEventListener("keydown", onKey, { capture: true });
  document.addEventListener("pointerdown", (event) => (pressed = event.target.matches("b") && rowOf(event)));
  document.addEventListener("pointerup", (event) => {
    if (!picking && pressed && rowOf(event) && rowOf(event) !== pressed) report(chosen, pressed, rowOf(event));
  });
  document.addEventListener("click", (event) => {
    const row = rowOf(event);
    if (row && picking) {
      const isSecond = (event.shiftKey || picking.hasTapped) && fileOf(row) === fileOf(picking.from);
      Object.assign(picking, { from: isSecond ? picking.from : row, to: row, hasTapped: !isSecond });
      showPicked();
    } else if (row && event.target.matches("b")) {
      event.shiftKey && current()?.matches("[data-own]") && !isEarlier(fileOf(row)) ? extended(row) : report(chosen, row);
    } else if (!row && "mayAdd" in byId("desk").dataset && event.target.matches(":is(.unchanged, .whole-file) .code > b")) {
      const file = fileOf(event.target);
      const path = file?.dataset.path ?? document.querySelector("#source .file-name").textContent;
      byId("source").close();
      outside(`${path}:${numberOf(event.target.parentElement, "new")}`);
    }
  });
}
