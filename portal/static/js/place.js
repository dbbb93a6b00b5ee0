// Keeps the reader's place when the page is drawn again: the scroll position, the focus, and what they had opened.

import { current, drafts } from "./cards.js";
import * as files from "./files.js";

const MAX_RANGES = 60;
const all = (selector) => [...document.querySelectorAll(selector)];
const view = () => document.getElementById("reader")?.dataset;
const topOf = (element) => element.getBoundingClientRect().top;

// The stretches of the diff that were loaded on demand. The server draws them open again.
export const openedRanges = () => all(":is([data-drafts], .here) [data-opened]").map((each) => each.dataset.opened).slice(-MAX_RANGES).join();

function selectorOf(element) {
  if (element.id) return `#${element.id}`;
  return `#${element.closest(".file").id} .code[data-line="${element.dataset.line}"]`;
}

export function note() {
  const isOnScreen = (element) => element.offsetHeight && topOf(element) >= 0 && topOf(element) < innerHeight;
  const landmarks = scrollY ? [current(), ...all(".file[id] .code, .draft[id], .file[id]")].filter((each) => each && isOnScreen(each)) : [];
  if (scrollY && files.currentFile()) landmarks.push(files.currentFile());
  const { id, selectionStart, selectionEnd } = document.activeElement;
  return {
    landmarks: landmarks.map((each) => [selectorOf(each), topOf(each)]),
    folds: all("#desk details[id]").map((each) => [each.id, each.open]),
    foldedFiles: new Map(files.files().map((file) => [file.id, files.isFolded(file)])),
    view: `${view()?.view} ${view()?.comparison}`,
    card: current()?.id,
    cards: drafts().map((card) => card.id),
    fresh: all(".draft.fresh").map((card) => card.id),
    focus: { id, selectionStart, selectionEnd },
    loaded: takeLoadedLines(),
  };
}

// The lines of files that have no draft are kept, so that they need not be loaded again.
function takeLoadedLines() {
  const loaded = new Map(all("[data-path]:not([data-drafts]) > .diff").map((diff) => [diff.parentElement.id, diff]));
  for (const diff of loaded.values()) diff.remove();
  return loaded;
}

export function putLinesBack(place) {
  const isSameView = place.view === `${view()?.view} ${view()?.comparison}`;
  for (const file of all("[data-path]:not([data-drafts])")) {
    if (place.foldedFiles.has(file.id)) file.querySelector(".fold").ariaExpanded = String(!place.foldedFiles.get(file.id));
    if (isSameView && place.loaded.has(file.id)) file.querySelector(".diff")?.replaceWith(place.loaded.get(file.id));
  }
}

export function goBackTo(place) {
  for (const [id, open] of place.folds) document.querySelector(`details#${id}`)?.toggleAttribute("open", open);
  const [selector, top] = place.landmarks.find(([each]) => document.querySelector(each)) ?? [];
  const landmark = selector && document.querySelector(selector);
  // A file may have become shorter, and the reader must not be carried past its end.
  if (landmark) scrollBy(0, topOf(landmark) - Math.max(top, Math.min(0, innerHeight / 2 - landmark.offsetHeight)));
  const focused = document.getElementById(place.focus.id);
  focused?.focus({ preventScroll: true });
  if (Number.isInteger(focused?.selectionStart)) focused.setSelectionRange(place.focus.selectionStart, place.focus.selectionEnd);
}
