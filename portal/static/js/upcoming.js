// A page opens on the description, so the first draft may be far below. Until the reader moves, a copy of it stands
// above the bar, with its lines, and so it can be decided with one key.

import { current, isInView, undecided } from "./cards.js";

const MOST_OF_THE_WINDOW = 0.35;
let copy;

export const isShown = (card) => Boolean(copy?.isConnected) && copy.card === card;
export const hide = () => copy?.remove();

export function show() {
  const card = current();
  const bar = document.getElementById("decide");
  if (!bar || scrollY || !undecided().includes(card) || !card.querySelector(".markdown") || isInView(card, 0.5)) return;
  const rows = [];
  for (let row = card.parentElement.previousElementSibling; row?.matches(".commented"); row = row.previousElementSibling) rows.unshift(row);
  const heading = Object.assign(document.createElement("p"), { className: "row small" });
  const place = Object.assign(document.createElement("span"), { className: "muted", textContent: `Next to decide: ${card.ariaLabel}` });
  heading.append(...[card.querySelector(".badge"), ...card.querySelectorAll(".support")].map((each) => each.cloneNode(true)), place);
  copy = Object.assign(document.createElement("div"), { id: "upcoming", card });
  copy.append(heading, ...[...rows, card.querySelector(".markdown")].map((each) => each.cloneNode(true)));
  bar.prepend(copy);
  if (copy.offsetHeight > MOST_OF_THE_WINDOW * innerHeight || !copy.checkVisibility()) hide();
}

for (const type of ["scroll", "input"]) addEventListener(type, hide);
