// What a lead adds to a review: their own comments, a draft's new place, a suggestion, a verdict, and the preview.

import { cards, check, current, field, goTo, isOwn, offers } from "./cards.js";
import * as choosing from "./choosing.js";
import * as files from "./files.js";
import * as lines from "./lines.js";
import * as unsent from "./unsent.js";

const byId = (id) => document.getElementById(id);
const mayAdd = () => "mayAdd" in byId("desk").dataset;
const reviewUrl = () => `/reviews/${byId("desk").dataset.review}/`;
const ownCards = () => cards().filter(isOwn);
const begunAt = new WeakMap(); // The row on which a comment was begun, which the review's own diff may lack.

function create(key) {
  const template = document.createElement("template");
  template.innerHTML = byId("own-template").innerHTML.replaceAll("KEY", key);
  const wrapper = template.content.firstElementChild;
  byId("own-comments").append(wrapper);
  htmx.process(wrapper);
  return wrapper.querySelector(".draft");
}

// Puts a comment under its last line. While that line is not on the page, the comment stands above the files.
function position(card) {
  const place = field(card, "place").value.trim();
  const row = lines.rowsAt(place).at(-1) ?? begunAt.get(card);
  const wrapper = card.parentElement;
  card.ariaLabel = `Your comment, ${place || "summary"}`;
  card.querySelector("[data-where]").textContent = place || "in the summary";
  const isThere = row ? wrapper.row === row : wrapper.parentElement === byId("own-comments");
  wrapper.row = row;
  if (isThere) return;
  const focused = card.contains(document.activeElement) && document.activeElement;
  let last = row;
  while (last?.nextElementSibling?.matches(".on-line") && last.nextElementSibling !== wrapper) last = last.nextElementSibling;
  if (row) files.open(files.fileOf(row));
  last ? last.after(wrapper) : byId("own-comments").append(wrapper);
  if (focused) focused.focus();
}

export function positionAll() {
  for (const card of ownCards()) position(card);
  for (const row of document.querySelectorAll(".code.mine")) row.classList.remove("mine");
  const isPlaced = (card) => field(card, "place") && field(card, "place").value !== field(card, "place").dataset.original;
  for (const card of cards().filter(isPlaced)) for (const row of lines.rowsAt(field(card, "place").value)) row.classList.add("mine");
}

const unfold = (place) => Promise.all(lines.filesCalled(lines.readPlace(place)?.path).map(files.open));

// Draws a card for each stored comment that has none, and removes those that another tab has sent or discarded.
export function draw() {
  const entries = mayAdd() ? unsent.ownEntries() : [];
  const errors = new Map([...document.querySelectorAll("#own-fallback [data-error]")].map((each) => [each.closest(".draft").dataset.card, each]));
  byId("own-fallback")?.remove();
  for (const card of ownCards()) if (!entries.some((entry) => entry.card === card.dataset.card)) card.parentElement.remove();
  for (const entry of entries.filter((each) => !byId(`card-${each.card}`))) {
    const card = create(entry.card);
    if (errors.has(entry.card)) card.querySelector(".draft-body").append(errors.get(entry.card));
    unfold(entry.where);
  }
}

function setPlace(card, place) {
  field(card, "place").value = place;
  placeChanged(card);
}

export function placeChanged(card) {
  positionAll();
  choosing.noteChanges([card]);
  if (field(card, "body").value) htmx.trigger(field(card, "body"), "preview");
  checkPlace(card);
}

async function checkPlace(card) {
  const place = field(card, "place").value;
  const note = card.querySelector("[data-place-problem]");
  note.hidden = true;
  const problem = place.trim() && (await lines.problemWith(place));
  if (!problem || field(card, "place").value !== place) return;
  note.firstElementChild.textContent = problem;
  note.hidden = false;
}

const withPlace = (place, text) => (place ? `\`${place}\`: ${text}` : text);

export function moveToSummary(card) {
  field(card, "body").value = withPlace(lines.plainPlace(field(card, "place").value), field(card, "body").value);
  setPlace(card, "");
  choosing.write(card);
}

// Finds in this review's diff the lines that were picked in an earlier revision.
async function follow(card, row, place) {
  const now = await lines.placeNow(place, files.fileOf(row).dataset.earlier);
  now ? setPlace(card, now) : choosing.complain(`The code of ${place} was not found in the newest diff, so your comment is in the summary.`);
}

function addOn(place, row, earlierPlace) {
  add(place, "", "", row);
  if (earlierPlace) follow(current(), row, earlierPlace);
}

export function add(place = "", text = "", severity = "", row = undefined) {
  if (!mayAdd()) return;
  for (const card of ownCards()) dropIfEmpty(card);
  const card = create(`own${Date.now().toString(36)}${Math.random().toString(36).slice(2, 6)}`);
  begunAt.set(card, row);
  field(card, "body").value = text;
  if (severity) field(card, "severity").value = severity;
  setPlace(card, place);
  choosing.write(card);
}

export function addOnLines() {
  if (!mayAdd()) return;
  const card = current();
  if (!lines.pick(card && field(card, "place")?.value, addOn, () => card?.focus({ preventScroll: true }))) {
    choosing.complain("Open a file first, or press C to comment in the summary.");
  }
}

// Makes a comment of a text that was not sent, on the same code if the diff still shows it.
export async function adopt(notice) {
  const item = unsent.itemOf(notice);
  if (notice.ariaBusy) return;
  notice.ariaBusy = "true";
  const place = await lines.placeNow(item.where, item.review);
  await unfold(place);
  notice.ariaBusy = null;
  if (place === undefined) return choosing.complain("Its lines could not be looked up. Try again.");
  if (!mayAdd()) return;
  add(place, item.text, item.severity);
  unsent.discard(notice);
  if (item.where && !place) choosing.complain(`The code of ${item.where} is no longer in the diff, so your comment is in the summary. You can pick lines for it.`);
}

export function discard(card) {
  const bringBack = unsent.forget(card);
  card.parentElement.remove();
  positionAll();
  choosing.undoWith(() => {
    bringBack();
    draw();
    unsent.refill();
    positionAll();
    goTo(byId(card.id));
  });
}

export function dropIfEmpty(card) {
  if (!isOwn(card) || field(card, "body").value) return false;
  unsent.forget(card);
  card.parentElement.remove();
  positionAll();
  return true;
}

export function move(card) {
  if (!card || !field(card, "place")) return;
  const done = (place, row, earlierPlace) => {
    if (offers(card, "choice", "edit")) check(card, "choice", "edit");
    begunAt.set(card, row);
    setPlace(card, place);
    if (earlierPlace) follow(card, row, earlierPlace);
    isOwn(card) ? choosing.write(card) : goTo(card);
  };
  if (!lines.pick(field(card, "place").value, done, () => goTo(card))) choosing.complain("Open a file first.");
}

export async function suggest(card) {
  const query = new URLSearchParams({ place: field(card, "place").value });
  const response = await fetch(`${reviewUrl()}suggestion/?${query}`).catch(() => undefined);
  const isOurs = response?.headers.get("Content-Type")?.startsWith("text/plain");
  const text = isOurs ? await response.text() : "The lines could not be loaded. Try again.";
  if (!(isOurs && response.ok)) return choosing.complain(text);
  const body = field(byId(card.id), "body");
  body.value = [body.value.trimEnd(), text].filter(Boolean).join("\n\n");
  body.focus();
  body.selectionStart = body.selectionEnd = body.value.lastIndexOf("\n");
  body.dispatchEvent(new Event("input", { bubbles: true }));
}

// Pressing a verdict's key again goes back to "comment", or to the verdict that stands if there is one.
export function toggleVerdict(value) {
  if (!byId("verdict")) return;
  const isOffered = (verdict) => byId("verdict").querySelector(`[value="${verdict}"]`);
  if (!isOffered(value)) return choosing.complain(byId("verdict-note").textContent);
  const before = choosing.verdict();
  const otherwise = isOffered("comment") ? "comment" : byId("verdict").dataset.resting;
  const set = (verdict) => {
    for (const input of document.querySelectorAll("#verdict input")) input.checked = input.value === verdict;
    unsent.rememberVerdict();
    choosing.complain("");
  };
  set(before === value ? otherwise : value);
  choosing.undoWith(() => set(before));
}

export async function previewPost() {
  if (!mayAdd()) return;
  const waiting = Object.assign(document.createElement("p"), { textContent: "Putting it together…" });
  byId("post-body").replaceChildren(waiting);
  byId("post-preview").showModal();
  const request = { source: byId("post-body"), target: byId("post-body"), values: new FormData(byId("decide")) };
  await htmx.ajax("POST", `${reviewUrl()}preview/`, request).catch(() => {});
  waiting.textContent = "The preview could not be loaded."; // Seen only if nothing replaced it.
}

function extendTo(row) {
  const [first] = lines.rowsAt(field(current(), "place").value);
  setPlace(current(), lines.placeOf(first ?? row, row));
  choosing.write(current());
}

function addOutsideTheDiff(place) {
  add("", withPlace(place, ""));
  choosing.complain(`Hosts take no comment on ${place}, since it is not in the diff. Yours goes in the summary.`);
}

lines.onLineNumbers(addOn, extendTo, addOutsideTheDiff);
