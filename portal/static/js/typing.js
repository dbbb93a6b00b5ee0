// Follows the text field that a person is typing in, to know when it was taken from them and not left by them.

import * as storage from "./storage.js";

export const isTextField = (element) => element.matches("textarea, select, input:not([type=radio], [type=checkbox])");

let field; // The last one that had the focus, until they leave it.

export const wasInterrupted = () => Boolean(field) && !field.checkVisibility();
export const stopped = () => (field = undefined);

function onKey({ target, key, ctrlKey, metaKey }) {
  const leaves = key === "Escape" || (key === "Enter" && (ctrlKey || metaKey || !target.matches("textarea")));
  if (isTextField(target)) field = leaves ? undefined : target;
}

addEventListener("keydown", onKey, { capture: true });
addEventListener("pointerdown", ({ target }) => isTextField(target) || stopped(), { capture: true });
addEventListener("focusin", ({ target }) => {
  if (isTextField(target)) field = target;
  else if (!wasInterrupted()) stopped();
});

// What this tab carries over a reload, for the same page only.
export function overReload(name, save) {
  addEventListener("pagehide", () => storage.saveForTab(name, { path: location.pathname, value: save() }));
  const saved = storage.loadForTab(name);
  return saved?.path === location.pathname ? saved.value : undefined;
}

export const isReload = performance.getEntriesByType("navigation")[0]?.type !== "navigate";
const typed = overReload("typing", () => field && { id: field.id, start: field.selectionStart, end: field.selectionEnd });

// After a reload, puts the caret back where it was. False if the person was typing, and that field is gone.
export function resume() {
  if (!(isReload && typed)) return true;
  const again = document.getElementById(typed.id);
  again?.focus();
  if (Number.isInteger(again?.selectionStart)) again.setSelectionRange(typed.start, typed.end);
  return again === document.activeElement;
}
