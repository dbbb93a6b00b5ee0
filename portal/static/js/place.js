// Keeps the reader's place when the page is drawn again: the scroll position, the focus, and what they had opened.

import { current, drafts } from "./cards.js";

const MAX_RANGES = 60;
const all = (selector) => [...document.querySelectorAll(selector)];
const topOf = (element) => element.getBoundingClientRect().top;

// The stretches of the diff that were loaded on demand. The server draws them open again.
export const openedRanges = () => all("[data-opened]").map((each) => each.dataset.opened).slice(-MAX_RANGES).join();

function selectorOf(element) {
  if (element.id) return `#${element.id}`;
  return `#${element.closest(".file").id} .code[data-line="${element.dataset.line}"]`;
}

export function note() {
  const isOnScreen = (element) => element.offsetHeight && topOf(element) >= 0 && topOf(element) < innerHeight;
  const landmarks = scrollY ? [current(), ...all(".file[id] .code, .draft[id], .file[id]")].filter((each) => each && isOnScreen(each)) : [];
  const { id, selectionStart, selectionEnd } = document.activeElement;
  return {
    landmarks: landmarks.map((each) => [selectorOf(each), topOf(each)]),
    folds: all("#desk details[id]").map((each) => [each.id, each.open]),
    card: current()?.id,
    cards: drafts().map((card) => card.id),
    fresh: all(".draft.fresh").map((card) => card.id),
    focus: { id, selectionStart, selectionEnd },
  };
}

export function goBackTo(place) {
  // The list of other files is carried over whole, and one of them may have a draft by now.
  for (const file of all("section.file")) document.querySelector(`details#${file.id}`)?.remove();
  for (const [id, open] of place.folds) document.querySelector(`details#${id}`)?.toggleAttribute("open", open);
  const [selector, top] = place.landmarks.find(([each]) => document.querySelector(each)) ?? [];
  if (selector) scrollBy(0, topOf(document.querySelector(selector)) - top);
  const focused = document.getElementById(place.focus.id);
  focused?.focus({ preventScroll: true });
  if (Number.isInteger(focused?.selectionStart)) focused.setSelectionRange(place.focus.selectionStart, place.focus.selectionEnd);
}
