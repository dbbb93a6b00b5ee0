// Asking the model about a draft or some lines, and taking its answer as an edit or a comment.

import { cards, current, field, isOwn } from "./cards.js";
import * as choosing from "./choosing.js";
import { wasTaken } from "./findings.js";
import * as lines from "./lines.js";
import * as own from "./own.js";
import * as storage from "./storage.js";
import * as unsent from "./unsent.js";

const dialog = document.getElementById("consult");
const form = document.getElementById("consult-form");
// The dialog is there from the start, but a review can be asked about only once it has its diff.
const mayAsk = () => dialog && document.querySelector("[data-consult]");
const key = () => `${document.getElementById("desk").dataset.scope}:question`;
const askedIds = () => [...document.querySelectorAll(".consultation")].map((each) => each.id);
let askedBefore = [];

function open(place = "", draft = "") {
  const { elements } = form;
  elements.draft.value = draft;
  Object.assign(elements.place, { value: place, readOnly: Boolean(draft) });
  elements.question.value = storage.load(key())?.values.question ?? "";
  form.querySelector("[data-problem]").textContent = "";
  askedBefore = askedIds();
  dialog.showModal();
}

export function askAbout(card) {
  if (!mayAsk()) return;
  if (card && isOwn(card)) {
    const place = field(card, "place").value;
    own.dropIfEmpty(card);
    return open(place);
  }
  const link = card?.querySelector("[data-consult]");
  link ? open(link.dataset.where, card.dataset.card) : askAboutLines();
}

// Opens a question that was not sent, about the same draft if that is still here, or else about the same code.
export async function askAgain({ about, where, review }) {
  const card = cards().find((each) => each.dataset.card === about);
  if (card) return askAbout(card);
  const isThisDiff = review === document.getElementById("desk").dataset.review;
  open((!isThisDiff && (await lines.placeNow(where, review))) || (lines.readPlace(where) ? where : ""));
}

export function askAboutLines() {
  if (!mayAsk() || !document.getElementById("desk").dataset.review) return; // A reply's page has no lines to pick.
  const near = current() && field(current(), "place")?.value;
  if (!(document.getElementById("picking") && lines.pick(near, (place) => open(place)))) open();
}

document.addEventListener("click", (event) => {
  const card = event.target.closest("[data-card]");
  if (dialog && event.target.closest("[data-consult]")) {
    event.preventDefault();
    event.target.closest("details.menu")?.removeAttribute("open");
    card ? askAbout(card) : open();
  }
  const { answer, where } = event.target.dataset;
  if (answer) card ? choosing.useText(card, answer) : own.add(where, answer);
});

form?.addEventListener("input", () => {
  const { question, place, draft } = form.elements;
  const about = { about: draft.value, where: place.value, review: document.getElementById("desk").dataset.review };
  const entry = { values: { question: question.value }, place: ["A question for the model", place.value].filter(Boolean).join(", "), ...about };
  question.value ? storage.save(key(), entry) : storage.forget(key());
});

dialog?.addEventListener("close", unsent.showNotices);

form?.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
});

form?.addEventListener("htmx:afterRequest", ({ detail }) => {
  if (!wasTaken(detail)) return;
  storage.forget(key());
  dialog.close();
  document.getElementById(askedIds().find((id) => !askedBefore.includes(id)))?.scrollIntoView({ block: "nearest" });
});
