// Reading around a draft: more context, and any file of the reviewed commit in a dialog above the review.

import { current, isInView } from "./cards.js";
import { currentFile, fileOf } from "./files.js";

const dialog = document.getElementById("source");
const body = document.getElementById("source-body");
const matches = () => [...body.querySelectorAll("#matches a")];

async function open(url) {
  body.replaceChildren(Object.assign(document.createElement("p"), { className: "no-lines", textContent: "Reading…" }));
  if (!dialog.open) dialog.showModal();
  const waiting = body.firstChild;
  await htmx.ajax("GET", url, { source: body, target: body }).catch(() => {});
  waiting.textContent = "The file could not be loaded. Close this and try again."; // Seen only if nothing replaced it.
  (body.querySelector("input") ?? body).focus();
  body.scrollTop = 0;
  body.querySelector(".commented")?.scrollIntoView({ block: "center" });
}

// Uses the nearest link that unfolds code above or below the current draft.
export function expand(direction) {
  const card = current();
  const links = [...(card?.closest(".diff")?.querySelectorAll(`[data-expands~="${direction}"]`) ?? [])];
  const isBelow = (link) => card.compareDocumentPosition(link) & Node.DOCUMENT_POSITION_FOLLOWING;
  (direction === "up" ? links.findLast((link) => !isBelow(link)) : links.find(isBelow))?.click();
}

export function openCurrentFile() {
  const card = current() && isInView(current(), 0.1) && fileOf(current()) ? current() : undefined;
  const link = (fileOf(card) ?? currentFile())?.querySelector(".file-head [data-source]");
  if (link) open(`${link.href}&lines=${card?.dataset.lines ?? ""}`);
}

// A click on a name in the code offers its definition and its uses. With Ctrl or Command it opens them at once.
const NAME = /[\p{L}_$][\p{L}\p{N}_$]*/gu;
const nameLink = document.getElementById("name-link");

function nameAt(code, { clientX, clientY }) {
  const caret = document.caretPositionFromPoint?.(clientX, clientY);
  const before = caret ? new Range() : document.caretRangeFromPoint(clientX, clientY);
  if (caret) before.setEnd(caret.offsetNode, caret.offset);
  before.setStart(code, 0);
  const offset = before.toString().length;
  return [...code.textContent.matchAll(NAME)].find(({ index, 0: name }) => index <= offset && offset < index + name.length)?.[0];
}

function offerName(event) {
  const code = event.target.closest("[data-path] .code > code");
  const name = code && !document.querySelector(".picked") && !/\W/.test(String(getSelection())) && nameAt(code, event);
  nameLink.hidden = !name;
  if (!name) return;
  nameLink.search = new URLSearchParams({ name, near: fileOf(code).dataset.path });
  nameLink.textContent = `Definition and uses of ${name}`;
  nameLink.style.left = `${Math.max(0, Math.min(event.pageX - 20, document.documentElement.clientWidth - nameLink.offsetWidth - 8))}px`;
  nameLink.style.top = `${event.pageY + 12}px`;
  if (event.ctrlKey || event.metaKey) find();
}

export function find() {
  if (!nameLink) return;
  open(nameLink.hidden ? nameLink.pathname : nameLink.href);
  nameLink.hidden = true;
}

if (nameLink) {
  document.addEventListener("click", offerName);
  document.addEventListener("keydown", ({ key }) => key === "Escape" && (nameLink.hidden = true));
}

export function followCitation() {
  const links = [...(current()?.querySelectorAll(":is(.why, .evidence[open]) [data-source]") ?? [])];
  const next = links[(links.indexOf(document.activeElement) + 1) % links.length];
  next?.focus();
  next?.click();
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-source]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  open(link.href);
});

// A link that unfolds code is replaced by that code. The focus goes to the link that carries on, or to the code.
document.addEventListener("htmx:beforeSwap", ({ detail }) => {
  const link = detail.requestConfig.elt;
  if (link !== document.activeElement || !link.matches("a.more, .more a")) return;
  const parent = detail.target.parentElement;
  const earlier = new Set(parent.children);
  const refocus = () => {
    const added = [...parent.children].filter((each) => !earlier.has(each));
    const links = added.flatMap((each) => (each.matches("a") ? [each] : [...each.querySelectorAll(".more a")]));
    const next = links.find((each) => each.dataset.expands === link.dataset.expands) ?? links[0] ?? added.find((each) => each.offsetHeight);
    if (next && !next.matches("a")) next.tabIndex = -1;
    next?.focus({ preventScroll: true });
  };
  queueMicrotask(refocus); // htmx swaps as soon as this event has been handled.
});

dialog?.addEventListener("keydown", (event) => {
  if (event.key === "Escape") return dialog.close(); // Otherwise the first Escape only empties a search field.
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step || !matches().length) return;
  event.preventDefault();
  const stops = [body.querySelector("input"), ...matches()];
  stops[stops.indexOf(document.activeElement) + step]?.focus();
});

// Enter opens the best match, once the matches are those of all that was typed.
let entered;
dialog?.addEventListener("submit", (event) => (entered = event.target.elements.q), { capture: true });
dialog?.addEventListener("input", () => (entered = null));
dialog?.addEventListener("htmx:afterRequest", ({ detail }) => {
  if (detail.successful && entered?.isConnected && detail.requestConfig.parameters.q === entered.value) matches()[0]?.click();
});
