// Every page on which something is decided: wires keys, clicks and the server's answers to the cards.

import { cards, chosen, current, drafts, field, goTo, mark, moveOn, offers, step, stops, undecided } from "./cards.js";
import * as changes from "./changes.js";
import * as choosing from "./choosing.js";
import * as consulting from "./consulting.js";
import * as files from "./files.js";
import * as findings from "./findings.js";
import { onKeys } from "./keyboard.js";
import { finishPicking } from "./lines.js";
import * as marks from "./marks.js";
import * as own from "./own.js";
import { isPrompt } from "./passkeys.js";
import * as place from "./place.js";
import * as remarks from "./remarks.js";
import * as source from "./source.js";
import { keysAreOn, switchKeys } from "./storage.js";
import { isTextField } from "./typing.js";
import * as unsent from "./unsent.js";
import * as upcoming from "./upcoming.js";

const on = (type, listener) => document.addEventListener(type, listener);
const byId = (id) => document.getElementById(id);
const cardOf = (event) => event.target.closest?.("[data-card][data-mine]");

const commands = {
  "approve-rest": () => choosing.chooseForTheRest("approve"),
  "reject-rest": () => choosing.chooseForTheRest("reject"),
  undo: () => {
    choosing.undo();
    own.positionAll();
  },
  comment: () => own.add(),
  discard: own.discard,
  move: own.move,
  suggest: own.suggest,
  "to-summary": own.moveToSummary,
  preview: own.previewPost,
  "pick-done": () => finishPicking(true),
  "pick-cancel": () => finishPicking(false),
  "submit-next": () => byId("submit-next")?.click(),
  fresh: () => goTo(document.querySelector(".draft.fresh")),
  help: () => byId("keys").showModal(),
};

onKeys({
  j: () => step(1),
  k: () => step(-1),
  a: choosing.approve,
  e: () => choosing.chooseAndWrite("edit"),
  b: () => choosing.chooseAndWrite("send_back"),
  r: () => choosing.reject(),
  ...Object.fromEntries([1, 2, 3, 4, 5].map((key) => [key, () => choosing.reject(key)])),
  m: choosing.writeMessage,
  A: commands["approve-rest"],
  R: commands["reject-rest"],
  u: commands.undo,
  y: () => own.toggleVerdict("approve"),
  x: () => own.toggleVerdict("request_changes"),
  c: own.addOnLines,
  C: commands.comment,
  v: () => own.move(current()),
  p: commands.preview,
  g: () => findings.settle("fixed"),
  n: () => findings.settle("open"),
  d: findings.drop,
  q: () => consulting.askAbout(current()),
  Q: consulting.askAboutLines,
  s: commands["submit-next"],
  S: () => byId("submit")?.click(),
  "[": () => source.expand("up"),
  "]": () => source.expand("down"),
  f: source.followCitation,
  o: source.openCurrentFile,
  t: source.find,
  z: marks.markAndMoveOn,
  Z: marks.unmark,
  J: () => files.stepFile(1),
  K: () => files.stepFile(-1),
  h: () => marks.afterSending(() => byId("switch-since")?.click()),
  l: () => byId("switch-layout")?.click(),
  w: () => byId("switch-whitespace")?.click(),
  i: () => byId("to-inbox").click(),
  "?": commands.help,
}, "jkJK");

on("keydown", (event) => {
  const card = cardOf(event);
  if (!card || event.isComposing) return;
  const isDone = event.key === "Enter" && (event.ctrlKey || event.metaKey || event.target.matches("input:not(.mute *)"));
  if (isDone) {
    event.preventDefault();
    moveOn();
  } else if (event.key === "Escape" && isTextField(event.target)) {
    own.dropIfEmpty(card) ? mark(undecided()[0] ?? cards()[0]) : goTo(card);
  }
});

on("focusin", (event) => {
  const card = stops().find((each) => each.contains(event.target));
  if (card) mark(card);
});

on("change", (event) => cardOf(event) && event.target === field(cardOf(event), "place") && own.placeChanged(cardOf(event)));

on("input", (event) => {
  const card = cardOf(event);
  if (event.target.name === "verdict") {
    unsent.rememberVerdict();
    choosing.takeStock();
  }
  if (event.target.closest("[data-kept]")) unsent.remember(event.target.closest("[data-kept]"));
  if (!card) return;
  if (event.target === field(card, "place")) return unsent.remember(card); // It is one step to undo, once it is whole.
  const startsAnAnswer = event.target === field(card, "message") && !chosen(card) && offers(card, "choice", "respond");
  startsAnAnswer ? choosing.choose(card, "respond") : choosing.noteChanges([card]);
});

on("click", (event) => {
  const { target } = event;
  commands[target.closest("[data-command]")?.dataset.command]?.(cardOf(event));
  // Arrow keys click a radio button too, and must be able to pass over these.
  if (event.detail && target.matches('[value="edit"], [value="send_back"], [value="respond"]')) choosing.write(cardOf(event));
  if (target.dataset.unsent === "use") choosing.useUnsent(target.closest(".unsent"), cardOf(event));
  if (target.dataset.unsent === "adopt") own.adopt(target.closest(".unsent"));
  if (target.dataset.unsent === "ask") consulting.askAgain(unsent.itemOf(target.closest(".unsent")));
  if (target.dataset.unsent === "discard") choosing.undoWith(unsent.discard(target.closest(".unsent")));
  const folded = byId(target.closest('a[href^="#"]')?.hash.slice(1));
  if (folded?.matches("details")) folded.open = true;
});

byId("keys-on").checked = keysAreOn();
byId("keys-on").addEventListener("change", (event) => switchKeys(event.target.checked));

// From here on: submitting, and the page being drawn again because something changed on the server.

let isSubmitting = false;
let before; // Where the person was when the page was last drawn again.
const sender = (event) => event.detail.requestConfig.elt.id;

on("htmx:configRequest", ({ detail }) => {
  if (detail.target.id !== "desk") return;
  if (!detail.path.includes("?")) detail.path += location.search; // The inbox's filters.
  if (place.openedRanges()) detail.parameters.opened = place.openedRanges();
  if (files.currentFile()) detail.parameters.at = files.currentFile().id.replace("file-", "");
  const isSwitch = detail.elt.id.startsWith("switch-");
  if (isSwitch) history.replaceState(null, "", detail.elt.href);
  else for (const [name, value] of new URLSearchParams(byId("reader")?.dataset.view)) detail.parameters[name] = value;
});

on("htmx:beforeRequest", (event) => {
  if (sender(event) === "live" && (isSubmitting || document.hidden)) event.preventDefault();
  if (sender(event) !== "decide" || event.defaultPrevented) return;
  if (isSubmitting || !choosing.isComplete()) return event.preventDefault();
  isSubmitting = true;
  unsent.noteSubmission();
});

on("htmx:beforeSwap", (event) => {
  const { detail } = event;
  if (detail.target.id !== "desk") return;
  // A refusal comes as the page itself. Anything else, such as a proxy's error, leaves the page as it is.
  detail.shouldSwap = findings.isPage(detail.xhr) && !(sender(event) === "live" && isSubmitting);
  detail.isError = false;
  if (sender(event) === "decide") isSubmitting = false;
  if (!detail.shouldSwap) return;
  const keepTyping = changes.followTyping();
  finishPicking(false);
  before = { ...place.note(), keepTyping, goesToNew: sender(event).startsWith("restore-") };
  // They are drawn again from storage.
  for (const root of [document, ...before.loaded.values()]) for (const comment of root.querySelectorAll(".on-line.own")) comment.remove();
});

on("htmx:afterRequest", (event) => {
  const { xhr, requestConfig, target, successful } = event.detail;
  if (!requestConfig.elt.isConnected || isPrompt(xhr)) return;
  if (sender(event).startsWith("body-") && !successful) target.textContent = "The preview could not be loaded.";
  if (sender(event) === "live" && xhr.status !== 0) byId("no-access").hidden = xhr.status !== 404;
  if (sender(event) === "live" && !byId("no-access").hidden) choosing.complain(byId("no-access").textContent);
  if ("kept" in requestConfig.elt.dataset) {
    if (xhr.status === 200 && xhr.getResponseHeader("HX-Redirect")) unsent.forget(requestConfig.elt);
    else choosing.complain("The portal did not confirm this. Your reason is kept.");
  }
  if (xhr.status === 200 && requestConfig.verb === "post" && xhr.getResponseHeader("HX-Redirect")) changes.expectChange();
  if (sender(event) !== "decide") return;
  if (xhr.getResponseHeader("HX-Redirect")) return xhr.status === 200 && unsent.forgetSubmitted(requestConfig.formData);
  isSubmitting = false;
  if (xhr.status === 404) return choosing.complain(byId("no-access").textContent);
  const advice = xhr.status === 403 ? "Reload the page" : "Submit again in a moment";
  choosing.complain(`The portal did not confirm this. Your choices and text are kept. ${advice}.`);
});

let isPositioning = false; // The event comes once for each row that has arrived.
on("htmx:afterSettle", (event) => {
  if (event.target.id === "desk") return start();
  if (isPositioning) return;
  isPositioning = true;
  queueMicrotask(() => {
    isPositioning = false;
    remarks.positionAll();
    own.positionAll();
  });
});

// The Back button may bring this page back as it was left, in the middle of submitting.
addEventListener("pageshow", (event) => event.persisted && location.reload());

// Another tab has typed or chosen something. Without this, the next key here would store this tab's older fields.
addEventListener("storage", () => {
  const keepTyping = changes.followTyping();
  own.draw();
  unsent.refill();
  own.positionAll();
  choosing.takeStock();
  keepTyping();
  changes.check();
});

function start() {
  if (before) place.putLinesBack(before);
  files.start();
  marks.start();
  remarks.positionAll();
  own.draw();
  unsent.restore();
  own.positionAll();
  const added = drafts().filter((card) => before && !before.cards.includes(card.id));
  // The first drafts of a review that was being watched are all new, and need no mark.
  const isFirstRound = added.length === document.querySelectorAll(".draft[data-card]:not([data-own])").length && !before?.cards.length;
  for (const card of cards()) card.classList.toggle("fresh", Boolean((added.includes(card) && !isFirstRound) || before?.fresh.includes(card.id)));
  choosing.takeStock();
  mark(stops().find((card) => card.id === before?.card) ?? findings.nextStop() ?? stops()[0]);
  before ? place.goBackTo(before) : upcoming.show();
  const wrong = document.querySelector("[data-error]")?.closest("[data-card]");
  const isAskedFor = before?.goesToNew && added.length === 1;
  before ? before.keepTyping() : changes.checkOnLoad();
  changes.check({ hasOtherDrafts: !isAskedFor && before?.cards.length && before.cards.join() !== drafts().map((card) => card.id).join() });
  const target = (before?.goesToNew && added[0]) || wrong;
  if (target && !isTextField(document.activeElement)) goTo(target);
  else if (target) target.scrollIntoView({ block: "nearest" });
  else if (byId("problem") || (before?.cards.length && !drafts().length && byId("unsent").children.length)) scrollTo(0, 0);
}

on("DOMContentLoaded", start); // htmx has set up the previews by then.
