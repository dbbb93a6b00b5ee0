// Making, undoing and submitting choices. Keys and clicks both end here.

import { cards, check, chosen, current, drafts, editedFields, field, goTo, isInView, isOwn, moveOn, offers, undecided } from "./cards.js";
import * as upcoming from "./upcoming.js";
import { discard, itemOf, remember, setAside } from "./unsent.js";

const undoSteps = []; // Functions. They find cards by id, since the page may be drawn again meanwhile.
const known = new Map(); // Each card's choice, reason, place and severity as of the last step.
const withId = (id) => cards().find((card) => card.id === id);
const DETAILS = ["place", "severity"];
const stateOf = (card) => ({ choice: chosen(card), reason: chosen(card, "reason"), details: DETAILS.map((name) => field(card, name)?.value) });

const written = () => cards().filter((card) => isOwn(card) && field(card, "body").value.trim()).length;
export const verdict = () => document.querySelector("#verdict :checked")?.value ?? "";

export function complain(words) {
  const problem = document.getElementById("bar-problem");
  if (problem) Object.assign(problem, { textContent: words, hidden: !words });
}

function showTally() {
  const tally = document.getElementById("tally");
  if (!tally) return;
  const all = drafts().length;
  const left = undecided().length;
  if (all) tally.textContent = left === all ? `${all} to decide` : `${all - left} of ${all} decided`;
  else if (written()) tally.textContent = `${written()} added`;
  else tally.textContent = tally.dataset.idle && (verdict() ? "Ready to submit" : tally.dataset.idle);
  document.querySelector('[data-command="undo"]').disabled = !undoSteps.length;
  for (const button of document.querySelectorAll('[data-command$="-rest"]')) button.disabled = !left;
  const fresh = document.querySelectorAll(".draft.fresh").length;
  Object.assign(document.getElementById("fresh"), { hidden: !fresh, textContent: `Go to ${fresh} new` });
}

export function takeStock() {
  for (const card of cards()) known.set(card.id, stateOf(card));
  showTally();
}

export function noteChanges(changed) {
  const differs = (card) => known.has(card.id) && JSON.stringify(stateOf(card)) !== JSON.stringify(known.get(card.id));
  const before = changed.map((card) => [card.id, known.get(card.id)]);
  if (changed.some(differs)) undoSteps.push(() => chooseAgain(before));
  for (const card of changed) {
    card.querySelector("[data-error]")?.remove();
    card.classList.remove("fresh");
    remember(card);
  }
  complain("");
  takeStock();
}

function chooseAgain(states) {
  const restored = [];
  for (const [id, state] of states) {
    const card = withId(id);
    if (!card) continue;
    check(card, "choice", state.choice);
    check(card, "reason", state.reason);
    const isMoved = field(card, "place")?.value !== state.details[0];
    DETAILS.forEach((name, index) => field(card, name) && (field(card, name).value = state.details[index]));
    if (isMoved) htmx.trigger(field(card, "body"), "preview");
    remember(card);
    restored.push(card);
  }
  goTo(restored[0]);
}

export function undo() {
  undoSteps.pop()?.();
  takeStock();
}

export function undoWith(step) {
  undoSteps.push(step);
  takeStock();
}

function setBody(card, text) {
  field(card, "body").value = text;
  htmx.trigger(field(card, "body"), "preview");
}

// Puts a text into a card's editor. What the editor held is set aside in a notice.
export function useText(card, text, bringBack = () => {}, severity = "") {
  const [earlier, state] = [field(card, "body").value, stateOf(card)];
  const dropEarlier = setAside(card);
  setBody(card, text);
  if (severity && field(card, "severity")) field(card, "severity").value = severity;
  check(card, "choice", "edit");
  remember(card);
  write(card);
  undoWith(() => {
    const now = withId(card.id);
    if (!now) return;
    if (field(now, "body").value !== text) setAside(now);
    setBody(now, earlier);
    dropEarlier();
    bringBack();
    chooseAgain([[card.id, state]]);
  });
}

export const useUnsent = (notice, card) => useText(card, itemOf(notice).text, discard(notice), itemOf(notice).severity);

export function choose(card, choice, reason = "") {
  check(card, "choice", choice);
  if (reason) check(card, "reason", reason);
  noteChanges([card]);
}

export function write(card) {
  const isEdit = chosen(card) === "edit" || isOwn(card);
  const input = isEdit ? card.querySelector("[data-original]") : field(card, "message");
  goTo(card);
  input?.focus();
  if (input?.setSelectionRange) input.setSelectionRange(input.value.length, input.value.length);
}

// A key never decides a card that is off the screen: it brings the card into view instead.
function onCurrent(choice, action) {
  const card = current();
  if (!card || !offers(card, "choice", choice)) return;
  isInView(card, 0.5) || upcoming.isShown(card) ? action(card) : goTo(card);
  upcoming.hide();
}

export function approve() {
  onCurrent("approve", (card) => {
    if (!(chosen(card) === "edit" && editedFields(card).length)) choose(card, "approve");
    moveOn();
  });
}

export function reject(key) {
  onCurrent("reject", (card) => {
    const reason = card.querySelector(`[name^="reason-"][data-key="${key}"]`)?.value;
    choose(card, "reject", reason);
    reason ? moveOn() : goTo(card);
  });
}

export function chooseAndWrite(choice) {
  const card = current();
  if (card && isOwn(card) && choice === "edit") return write(card);
  if (!card || !offers(card, "choice", choice)) return;
  choose(card, choice);
  write(card);
}

export function writeMessage() {
  const card = current();
  if (!card) return;
  if (["reject", "send_back"].includes(chosen(card))) write(card);
  else chooseAndWrite("respond");
}

export function chooseForTheRest(choice) {
  const rest = undecided().filter((card) => offers(card, "choice", choice));
  for (const card of rest) check(card, "choice", choice);
  noteChanges(rest);
}

export function isComplete() {
  const left = undecided();
  if (left.length) {
    complain(`${left.length} still ${left.length === 1 ? "needs" : "need"} a choice. Nothing is submitted until each has one.`);
    goTo(left[0]);
  }
  const lacksVerdict = !left.length && document.getElementById("verdict") && !verdict() && (!written() || document.querySelector("[data-verdict]"));
  if (lacksVerdict) complain("Choose a verdict.");
  return !left.length && !lacksVerdict;
}
