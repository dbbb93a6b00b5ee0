// Posted findings: settling the current one by key, and conceding on a reply's page.

import { current, field, findings, goTo, isInView, mark, undecided } from "./cards.js";
import * as choosing from "./choosing.js";

const toConfirm = () => findings().filter((card) => card.dataset.finding === "looks_fixed" && !card.querySelector(".htmx-request"));

// Where to begin, or to go on. An open finding asks nothing of the lead, so it is passed over.
export const nextStop = (done) => [...toConfirm(), ...undecided()].find((card) => card !== done);

// A key never settles a finding that is off the screen: it brings the finding into view instead.
export function settle(state) {
  const card = current();
  const button = card?.querySelector(`button[name="state"][value="${state}"]`);
  if (!button) return;
  if (!isInView(card, 0.5)) return goTo(card);
  button.click();
  if (card.dataset.finding === "looks_fixed") goTo(nextStop(card));
}

export function drop() {
  const card = current();
  const concede = card && field(card, "concede");
  if (!concede) return settle("dropped");
  concede.checked = !concede.checked;
  choosing.noteChanges([card]);
  goTo(card);
}

const hasType = (xhr, type) => Boolean(xhr.getResponseHeader("Content-Type")?.startsWith(type));
export const isPage = (xhr) => hasType(xhr, "text/html") && xhr.responseText.includes('id="desk"');

// Shows in a form why the server did not take it. Returns whether it did.
export function wasTaken({ xhr, requestConfig }) {
  const isTaken = xhr.status === 200 && isPage(xhr);
  const problem = xhr.status < 500 && hasType(xhr, "text/plain") ? xhr.responseText : "The portal did not confirm this. Reload the page, and try again.";
  requestConfig.elt.querySelector("[data-problem]").textContent = isTaken ? "" : problem;
  return isTaken;
}

// Only the settled card is drawn again, so nothing else on the page moves.
const isSettling = ({ requestConfig }) => requestConfig?.elt.id.startsWith("settle-");
let wasCurrent = false;

document.addEventListener("htmx:beforeSwap", ({ detail }) => {
  if (!isSettling(detail)) return;
  detail.shouldSwap = detail.xhr.status === 200 && isPage(detail.xhr);
  detail.isError = false;
  wasCurrent = detail.target === current();
});

document.addEventListener("htmx:afterSettle", ({ target }) => {
  if (!(wasCurrent && target.matches("[data-finding]") && !current())) return;
  mark(target);
  if (document.activeElement === document.body) target.focus({ preventScroll: true });
});

document.addEventListener("htmx:afterRequest", ({ detail }) => {
  if (isSettling(detail) && !wasTaken(detail)) goTo(detail.target);
});
