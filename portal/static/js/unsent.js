// One rule covers all typed text: it goes only when it is sent or discarded.
//
// Each card has one stored entry, with the value of every field that was changed. While the card can be decided, the
// entry fills it in. After that, each text that was not sent is shown in a notice.

import { cards, chosen, field, isOwn } from "./cards.js";
import { plainPlace } from "./lines.js";
import * as storage from "./storage.js";

const desk = () => document.getElementById("desk");
const scope = () => `${desk().dataset.scope}:`;
const inputs = (card) => [...card.querySelectorAll('[form="decide"], [data-kept] textarea')];
const isTick = (input) => input.type === "radio" || input.type === "checkbox";
const kindOf = (name) => name.split("-")[0];
const isText = ([name, value]) => ["body", "message", "arg", "question"].includes(kindOf(name)) && value.trim();
const SENT_WITH = { edit: ["body", "arg"], reject: ["message"], send_back: ["message"], respond: ["message"] };

let fromServer = []; // Texts that the page came with: a refused form's, and signed edits that were never posted.
const shown = new WeakMap(); // A notice's text, and each place where that text is kept.

export const remember = (card) => store(scope() + card.dataset.card, entryOf(card));

function entryOf(card) {
  const changed = inputs(card).filter((each) => (isTick(each) ? each.checked : each.value !== (each.dataset.original ?? "")));
  const named = inputs(card).filter((each) => kindOf(each.name) === "arg");
  const severity = field(card, "severity");
  return {
    card: card.dataset.card,
    values: Object.fromEntries(changed.map((each) => [each.name, each.value])),
    labels: Object.fromEntries(named.map((each) => [each.name, each.labels[0].textContent])),
    place: card.ariaLabel,
    match: card.dataset.match,
    draft: field(card, "body")?.dataset.original,
    where: field(card, "place")?.value,
    severity: changed.includes(severity) ? severity.value : undefined,
    review: desk().dataset.review,
    ownIn: isOwn(card) ? desk().dataset.review : undefined,
  };
}

// Returns a function that stores a text as this field's, even after the card has left the page.
export function keeperOf(card, input) {
  if (!inputs(card).includes(input) || !isText([input.name, "some"]) || input.matches("select")) return undefined;
  const [key, entry] = [scope() + card.dataset.card, entryOf(card)];
  return (text) => {
    storage.save(key, { ...entry, values: { ...(storage.load(key) ?? entry).values, [input.name]: text } });
    refill();
  };
}

// Drops a card's entry. Returns a function that brings it back.
export function forget(card) {
  const key = scope() + card.dataset.card;
  const entry = storage.load(key);
  storage.forget(key);
  return () => entry && storage.save(key, entry);
}

// A verdict is kept for the pull request, with the standing of the page that it was chosen on.
const verdictKey = () => `${scope()}verdict`;
const verdictInputs = () => [...document.querySelectorAll("#verdict input")];
const keptVerdict = () => verdictInputs().find((each) => each.value === storage.load(verdictKey())?.values.verdict);

export function rememberVerdict() {
  const input = verdictInputs().find((each) => each.checked);
  const isChoice = input && input.value !== document.getElementById("verdict").dataset.resting;
  store(verdictKey(), { values: isChoice ? { verdict: input.value } : {}, standing: desk().dataset.standing });
}

// The label of the kept verdict, if it was chosen on other code or before someone else decided.
export function unconfirmedVerdict() {
  return storage.load(verdictKey())?.standing !== desk().dataset.standing && keptVerdict()?.dataset.label;
}

export function confirmVerdict() {
  if (keptVerdict()) rememberVerdict();
}

// Returns a test of whether an entry's text has reached the server. A comment's has only if it is on the same lines.
function sentTest() {
  const { texts, comments } = JSON.parse(desk().dataset.sent);
  const sent = new Set([...texts, ...comments].map((each) => JSON.stringify(each)));
  return (entry, [name, text = ""]) => {
    const isComment = kindOf(name) === "body" && entry.where !== undefined;
    return sent.has(JSON.stringify(isComment ? [plainPlace(entry.where), text.trim()] : text.trim()));
  };
}

const ownText = (entry) => ["body", entry.values[`body-${entry.card}`]];

// The comments being written on this review, oldest first. One whose submission went unanswered may have arrived.
export function ownEntries() {
  const isSent = sentTest();
  const hasArrived = (entry) => entry.wasSubmitted && isSent(entry, ownText(entry));
  const entries = storage.entries(scope()).filter((entry) => entry.ownIn === desk().dataset.review && !hasArrived(entry));
  return entries.sort((one, other) => one.card.localeCompare(other.card));
}

export function noteSubmission() {
  for (const entry of ownEntries()) storage.save(entry.key, { ...entry, wasSubmitted: true });
}

const store = (key, entry) => (Object.keys(entry.values).length ? storage.save(key, entry) : storage.forget(key));

function keepOnly(key, isKept) {
  const entry = storage.load(key);
  const pairs = Object.entries(entry?.values ?? {});
  // Each write wakes the other tabs, which would write in turn.
  if (!pairs.every(isKept)) store(key, { ...entry, values: Object.fromEntries(pairs.filter(isKept)) });
}

function fill(card, values) {
  const body = field(card, "body");
  const previewed = body?.value;
  for (const input of inputs(card)) {
    if (isTick(input)) input.checked = values[input.name] === input.value;
    else if (input.name in values && input.value !== values[input.name]) input.value = values[input.name];
  }
  if ("kept" in card.dataset) card.closest("details").open = true;
  if (body && body.value !== previewed) htmx.trigger(body, "preview");
}

const liveCard = (entry) => [...cards(), ...document.querySelectorAll("[data-kept]")].find((card) => card.dataset.card === entry.card);

// Fills the cards in, and shows what has no card. Call it once for each drawing of the page.
export function restore() {
  fromServer = [...document.querySelectorAll(".unsent")].map((notice) => ({
    ...notice.dataset,
    text: notice.querySelector("pre").textContent,
    place: notice.querySelector("[data-place]").textContent,
  }));
  refill();
}

export function refill() {
  const isSent = sentTest();
  if (keptVerdict()) keptVerdict().checked = true;
  for (const entry of storage.entries(scope())) {
    const card = document.getElementById(`card-${entry.card}`);
    if (card && ("forget" in card.dataset || "purged" in desk().dataset)) storage.forget(entry.key);
    else if (liveCard(entry)) fill(card, entry.values);
    else if (card) keepOnly(entry.key, (pair) => isText(pair) && !isSent(entry, pair));
    else if (entry.ownIn && isSent(entry, ownText(entry))) storage.forget(entry.key);
    else keepOnly(entry.key, (pair) => !(isText(pair) && isSent(entry, pair)));
  }
  showNotices();
}

function storedTexts() {
  const belongsHere = (entry) => document.getElementById(`card-${entry.card}`) || (entry.review && entry.review === desk().dataset.review) || !("superseded" in desk().dataset);
  const entries = storage.entries(scope()).filter((entry) => !liveCard(entry) && belongsHere(entry));
  return entries.flatMap((entry) =>
    Object.entries(entry.values).filter(isText).map(([name, value]) => ({
      review: entry.ownIn,
      ...entry,
      name,
      kind: kindOf(name),
      text: entry.labels?.[name] ? `${entry.labels[name]}: ${value}` : value,
    })),
  );
}

// The draft on the same code. Where several share that code, it is the one most like the draft that was edited.
function cardFor(item) {
  const words = (text) => new Set(text.toLowerCase().match(/[\p{L}\p{N}_]+/gu));
  const before = words(item.draft ?? item.text);
  const likeness = (card) => {
    const now = words(field(card, "body").dataset.original);
    return [...now].filter((word) => before.has(word)).length / (new Set([...now, ...before]).size || 1);
  };
  const candidates = cards().filter((card) => item.match && card.dataset.match === item.match && field(card, "body"));
  return candidates.sort((one, other) => likeness(other) - likeness(one))[0];
}

export function showNotices() {
  for (const notice of document.querySelectorAll(".unsent")) notice.remove();
  const offered = fromServer.filter((item) => !item.isGone && !(item.id && storage.isDiscarded(item.id)));
  // The browser and the server may both hold one text. The same words on other lines are another comment.
  const alike = Map.groupBy([...storedTexts(), ...offered], (item) => `${plainPlace(item.where)}\n${item.text}`);
  for (const items of alike.values()) {
    const [item] = items;
    const notice = document.getElementById("unsent-template").content.firstElementChild.cloneNode(true);
    const card = item.kind === "body" && cardFor(item);
    notice.querySelector("[data-place]").textContent = item.place;
    notice.querySelector("pre").textContent = item.text;
    notice.querySelector('[data-unsent="use"]').hidden = !card;
    notice.querySelector('[data-unsent="adopt"]').hidden = Boolean(card) || item.kind !== "body" || !("mayAdd" in desk().dataset);
    notice.querySelector('[data-unsent="ask"]').hidden = item.kind !== "question" || !document.querySelector("[data-consult]");
    shown.set(notice, items);
    (card ? card.querySelector(".draft-body") : document.getElementById("unsent")).append(notice);
  }
}

export const itemOf = (notice) => shown.get(notice)[0];

// Removes the notice's text from everywhere that it is kept. Returns a function that brings it back.
export function discard(notice) {
  const items = shown.get(notice);
  const setGone = (isGone) => {
    for (const item of items) {
      item.isGone = isGone;
      if (item.id) storage.setDiscarded(item.id, isGone);
      if (item.key && isGone) keepOnly(item.key, ([name]) => name !== item.name && !item.ownIn); // A comment goes whole.
      if (item.key && !isGone) {
        const values = item.ownIn ? item.values : { ...storage.load(item.key)?.values, [item.name]: item.values[item.name] };
        storage.save(item.key, { ...item, values });
      }
    }
    showNotices();
  };
  setGone(true);
  return () => setGone(false);
}

// Moves a card's edit to a notice, before it is overwritten. Returns a function that removes that notice.
export function setAside(card) {
  const body = field(card, "body");
  if (body.value === body.dataset.original) return () => {};
  const key = `${scope()}aside-${card.dataset.card}-${Date.now()}`;
  storage.save(key, { ...entryOf(card), card: undefined, values: { body: body.value } });
  showNotices();
  return () => {
    storage.forget(key);
    showNotices();
  };
}

// Called when the server has confirmed `form`. Text in the fields of an option that was not chosen was not sent.
export function forgetSubmitted(form) {
  if (verdictInputs().length) storage.forget(verdictKey()); // An answer to a question is sent without it.
  for (const card of cards()) {
    const kinds = isOwn(card) ? ["body"] : SENT_WITH[chosen(card)];
    const wasSent = ([name, value]) => kinds?.includes(kindOf(name)) && form.get(name) === value;
    keepOnly(scope() + card.dataset.card, (pair) => isText(pair) && !wasSent(pair));
  }
}
