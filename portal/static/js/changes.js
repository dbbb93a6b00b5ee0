// When the page changes under someone, no key is a command and nothing is signed until they acknowledge that.
// It takes a click or Alt+Enter. Typing can do neither, and nor can Escape or Ctrl+Enter, with which a text ends.

import { current } from "./cards.js";
import * as typing from "./typing.js";
import * as unsent from "./unsent.js";

const CHANGED = "This page changed while you were reading.";
const INTERRUPTED = "This page changed while you were typing.";
const byId = (id) => document.getElementById(id);
const banner = byId("changed");
const spare = byId("changed-text"); // Takes the rest of a text whose own field has gone.
const standing = () => byId("desk").dataset.standing;

const earlier = typing.overReload("changes", () => ({ seen, isHeld: isHeld(), couldSign }));
const isContinued = earlier && (typing.isReload || earlier.isHeld);
let seen = isContinued ? earlier.seen : standing(); // The standing that the person knows of.
let couldSign = Boolean(isContinued && earlier.couldSign);
let keepTyped; // Stores what is typed in the spare field.

export const isHeld = () => !banner.hidden;

function hold(words) {
  banner.hidden = false;
  byId("changed-what").textContent = words;
  byId("post-preview")?.close(); // It shows what would have been posted before.
}

function acknowledge() {
  // Off any button, which an Enter that is still down would press.
  const staysInField = typing.isTextField(document.activeElement) && document.activeElement !== spare;
  typing.stopped();
  banner.hidden = spare.parentElement.hidden = true;
  seen = standing();
  unsent.confirmVerdict();
  if (byId("bar-problem")) byId("bar-problem").hidden = true;
  if (!staysInField) (current() ?? byId("main")).focus({ preventScroll: true });
}

// Call this before the page is drawn again, and what it returns afterwards. The caret then has a field to be in.
export function followTyping() {
  const field = document.activeElement;
  const card = field.closest("[data-card]");
  const keep = card && typing.isTextField(field) && unsent.keeperOf(card, field);
  const { value, selectionStart, selectionEnd } = field;
  return () => {
    if (!(keep && typing.wasInterrupted())) return;
    hold(INTERRUPTED);
    keepTyped = keep;
    spare.parentElement.hidden = false;
    spare.value = value;
    spare.focus({ preventScroll: true });
    spare.setSelectionRange(selectionStart, selectionEnd);
  };
}

// Holds the page if it is not as the person knows it. The first drafts of a review replace nothing that they read.
export function check({ hasOtherDrafts = false } = {}) {
  const canSign = Boolean(byId("decide"));
  seen ||= standing();
  if (hasOtherDrafts || (seen !== standing() && (canSign || couldSign))) hold(CHANGED);
  if (typing.wasInterrupted()) hold(INTERRUPTED);
  const verdict = unsent.unconfirmedVerdict();
  if (verdict) hold(`You chose “${verdict}” before this changed, and it is still chosen.`);
  couldSign = canSign;
}

export function checkOnLoad() {
  if (earlier?.isHeld) hold(CHANGED);
  if (!typing.resume()) hold(INTERRUPTED);
}

// What the next page shows is the person's own doing.
export const expectChange = () => (seen = "");

function onKey(event) {
  if (typing.wasInterrupted() && !typing.isTextField(event.target) && !isHeld()) hold(INTERRUPTED);
  if (!isHeld() || document.querySelector("dialog[open]")) return;
  const acknowledges = event.key === "Enter" && event.altKey && event.type === "keydown";
  const isText = event.key === "Enter" || ([...(event.key ?? "")].length === 1 && !isBrowserShortcut(event));
  if (!acknowledges && (!isText || typing.isTextField(event.target))) return;
  event.preventDefault();
  event.stopPropagation();
  if (acknowledges) acknowledge();
}

const isBrowserShortcut = (event) => event.metaKey || (event.ctrlKey && !event.altKey); // AltGr is Ctrl and Alt.

function onSubmit(event) {
  if (!(isHeld() && event.target.matches('#decide, [data-kept], [id^="settle-"]'))) return;
  event.preventDefault();
  event.stopPropagation();
  const words = "Nothing was submitted. Read what changed, and press “I have seen it” at the top.";
  Object.assign(event.target.querySelector("[data-problem]"), { textContent: words, hidden: false });
}

// Space presses a button as it is let go.
for (const type of ["keydown", "keyup"]) addEventListener(type, onKey, { capture: true });
addEventListener("submit", onSubmit, { capture: true });
byId("acknowledge").addEventListener("click", acknowledge);
spare.addEventListener("input", () => keepTyped(spare.value));
