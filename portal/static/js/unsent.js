// Keeps each card's choices and text through a reload or a new sign-in, and shows text whose card has gone.

import { cards, chosen, editedFields, field } from "./cards.js";
import * as storage from "./storage.js";

const desk = () => document.getElementById("desk");
const scope = () => `${desk().dataset.scope}:`;
const inputs = (card) => [...card.querySelectorAll('[form="decide"]')];
const isTick = (input) => input.type === "radio" || input.type === "checkbox";

function written(card) {
  if (chosen(card) !== "edit") return field(card, "message").value;
  const label = (each) => (each === field(card, "body") ? "" : `${each.labels[0].textContent}: `);
  return editedFields(card).map((each) => label(each) + each.value).join("\n");
}

export function remember(card) {
  const changed = inputs(card).filter((each) => (isTick(each) ? each.checked : each.value !== (each.dataset.original ?? "")));
  const key = scope() + card.dataset.card;
  if (!changed.length) return storage.forget(key);
  storage.save(key, {
    card: card.dataset.card,
    values: Object.fromEntries(changed.map((each) => [each.name, each.value])),
    text: written(card),
    place: card.ariaLabel,
    match: chosen(card) === "edit" ? card.dataset.match : "",
  });
}

function fill(card, values) {
  for (const input of inputs(card)) {
    if (isTick(input)) input.checked = values[input.name] === input.value;
    else if (input.name in values) input.value = values[input.name];
  }
  const body = field(card, "body");
  if (body && body.value !== body.defaultValue) htmx.trigger(body, "preview");
}

function show(entry) {
  const twin = [...document.querySelectorAll(".unsent")].find((each) => each.querySelector("pre").textContent === entry.text);
  const notice = twin ?? document.getElementById("unsent-template").content.firstElementChild.cloneNode(true);
  Object.assign(notice.dataset, { key: entry.key, match: entry.match });
  notice.querySelector("[data-place]").textContent = entry.place;
  notice.querySelector("pre").textContent = entry.text;
  document.getElementById("unsent").append(notice);
}

export function restore() {
  for (const entry of storage.entries(scope())) {
    const card = document.getElementById(`card-${entry.card}`);
    if (card && ("forget" in card.dataset || "purged" in desk().dataset)) storage.forget(entry.key);
    else if (card && "mine" in card.dataset) fill(card, entry.values);
    else if (entry.text.trim() && (card || !("superseded" in desk().dataset))) show(entry);
  }
  // Text for the same code moves to that code's new draft. Using it is still a choice.
  for (const notice of document.querySelectorAll("#unsent > .unsent")) {
    const card = cards().find((each) => each.dataset.match && each.dataset.match === notice.dataset.match && field(each, "body"));
    if (!card) continue;
    notice.querySelector('[data-unsent="use"]').hidden = false;
    card.querySelector(".draft-body").append(notice);
  }
}

export function dismiss(notice) {
  if (notice.dataset.key) storage.forget(notice.dataset.key);
  notice.remove();
}

export function forgetSubmitted() {
  for (const card of cards()) storage.forget(scope() + card.dataset.card);
  for (const notice of document.querySelectorAll(".unsent[data-key]")) storage.forget(notice.dataset.key);
}
