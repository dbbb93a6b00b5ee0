// The files of a change: which one the reader is at, folding them, and loading their lines before they come into view.

import { current, floor, followScreen, isInView } from "./cards.js";

const ROW_PX = 20;
const MOST_ROWS_RESERVED = 300;
const SCREENS_AHEAD = 3;
const ROWS_WHILE_IDLE = 5000; // So that the browser's own search finds them. Its shortcut loads the others too.
const AT_ONCE = 3;
const GAPS = "a.more[data-rows]";

let all = [];
let chosen; // The file that was last gone to or touched. It is the current one for as long as it is on the screen.
let rowsToLoad = 0;
const loading = new Map(); // A gap's link, and the promise of its lines.

export const files = () => all;
export const fileOf = (element) => element?.closest?.("section.file[data-path]");
export const isFolded = (file) => file.querySelector(".fold").ariaExpanded === "false";
export const isLoaded = (file) => !file.querySelector(`.diff > ${GAPS}:only-child, [data-failed]`);
export const linkTo = (file) => document.querySelector(`#tree a[href="#${file.id}"]`);

export function isOnScreen(file) {
  const { top, bottom, height } = file.getBoundingClientRect();
  return top < 0 ? bottom >= ROW_PX : Math.min(bottom, floor()) - top >= Math.min(height, 90) - 1;
}

// The first file that reaches below this height in the window.
function indexBelow(y) {
  let [low, high] = [0, all.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    all[middle].getBoundingClientRect().bottom > y ? (high = middle) : (low = middle + 1);
  }
  return low;
}

export function currentFile() {
  if (chosen?.isConnected && isOnScreen(chosen)) return chosen;
  const first = indexBelow(0);
  return all.slice(first, first + 2).find(isOnScreen) ?? all[first] ?? all.at(-1);
}

export function fold(file, isWanted) {
  if (!file.querySelector(".draft")) file.querySelector(".fold").ariaExpanded = String(!isWanted);
  if (isWanted && file.getBoundingClientRect().top < 0) file.scrollIntoView();
  lookAround();
}

export function goToFile(file) {
  if (!file) return;
  chosen = file;
  file.querySelector(".fold").ariaExpanded = "true";
  file.focus({ preventScroll: true });
  file.scrollIntoView();
  followScreen();
  lookAround();
}

export function stepFile(by) {
  const here = currentFile();
  if (!here) return;
  const isAhead = by > 0 && here !== chosen && here.getBoundingClientRect().top > 2 * ROW_PX; // As under the description.
  goToFile(isOnScreen(here) && !isAhead ? all[all.indexOf(here) + by] : here);
}

// Resolves once the file's first lines are on the page.
export function open(file) {
  file.querySelector(".fold").ariaExpanded = "true";
  return isLoaded(file) ? Promise.resolve() : load(file.querySelector(`[data-failed], ${GAPS}`));
}

function load(link) {
  if (!loading.has(link)) {
    const request = htmx.ajax("GET", link.href, { source: link, target: link, swap: "outerHTML" });
    const done = request.catch(() => {}).then(() => {
      loading.delete(link);
      if (link.isConnected) {
        link.textContent = "These lines could not be loaded. Try again.";
        link.dataset.failed = "";
      }
      lookAround();
    });
    loading.set(link, done);
  }
  return loading.get(link);
}

const gapsIn = (file) => (isFolded(file) ? [] : [...file.querySelectorAll(`${GAPS}:not([data-failed])`)].filter((link) => !loading.has(link)));

function loadWhatIsNear() {
  const [top, bottom] = [-innerHeight / 2, SCREENS_AHEAD * innerHeight];
  const distance = (link) => Math.max(link.getBoundingClientRect().top, -4 * link.getBoundingClientRect().bottom, 0);
  const isNear = (link) => link.getBoundingClientRect().top < bottom && link.getBoundingClientRect().bottom > top;
  const near = all.slice(indexBelow(top), indexBelow(bottom) + 1).flatMap(gapsIn).filter(isNear);
  for (const link of near.sort((one, other) => distance(one) - distance(other))) if (loading.size < AT_ONCE) load(link);
  if (loading.size || rowsToLoad <= 0) return;
  const next = all.find((file) => gapsIn(file).length);
  if (!next) return;
  rowsToLoad -= Number(gapsIn(next)[0].dataset.rows);
  load(gapsIn(next)[0]);
}

function showWhere() {
  const here = currentFile();
  if (!here || here.classList.contains("here")) return;
  const [link, tree] = [linkTo(here), document.querySelector("#tree .tree")];
  const below = link ? link.getBoundingClientRect().top - tree.getBoundingClientRect().top : 0;
  if (link && (below < 0 || below > tree.clientHeight - link.offsetHeight)) tree.scrollTop += below - tree.clientHeight / 3;
  for (const each of document.querySelectorAll(".here")) each.classList.remove("here");
  for (const each of [here, link]) each?.classList.add("here");
}

let isDue = false;
function lookAround() {
  if (isDue) return;
  isDue = true;
  requestAnimationFrame(() => {
    isDue = false;
    loadWhatIsNear();
    showWhere();
  });
}

// Each gap takes the room of its lines, so that little moves when they arrive.
function reserveRoom(root) {
  for (const link of root.querySelectorAll(GAPS)) link.style.minHeight = `${Math.min(link.dataset.rows, MOST_ROWS_RESERVED) * ROW_PX}px`;
}

export function start() {
  all = [...document.querySelectorAll("section.file[data-path]")];
  reserveRoom(document);
  lookAround();
}

function loadUpTo(rows) {
  rowsToLoad = Math.max(rowsToLoad, rows);
  lookAround();
}

// What the reader is looking at stays where it is while lines arrive above it.
document.addEventListener("htmx:beforeSwap", ({ detail }) => {
  const file = fileOf(detail.target);
  if (!file || !detail.target.matches(".more")) return;
  const isBelow = (element) => detail.target.compareDocumentPosition(element) & Node.DOCUMENT_POSITION_FOLLOWING;
  const wasClicked = detail.requestConfig.triggeringEvent?.isTrusted;
  const anchor = [current() && isInView(current(), 0.5) && current(), currentFile()].find((each) => each && !wasClicked && isBelow(each));
  const top = anchor?.getBoundingClientRect().top;
  queueMicrotask(() => {
    reserveRoom(file);
    if (anchor) scrollBy(0, anchor.getBoundingClientRect().top - top);
  });
});

document.addEventListener("click", (event) => {
  const { target } = event;
  if (target.matches(".fold")) fold(fileOf(target), !isFolded(fileOf(target)));
  if (target.matches(`${GAPS}:not([hx-get])`)) {
    event.preventDefault();
    load(target);
  }
  if (event.detail && target.closest(".fold, .file-head > .check")) setTimeout(() => fileOf(target).focus({ preventScroll: true })); // So that Space reads on.
  const link = target.closest("#tree a");
  if (link) {
    event.preventDefault();
    goToFile(document.getElementById(link.hash.slice(1)));
  }
});

for (const type of ["pointerdown", "focusin"]) {
  document.addEventListener(type, ({ target }) => {
    if (fileOf(target) && (type === "pointerdown" || isOnScreen(fileOf(target)))) chosen = fileOf(target);
    lookAround();
  });
}
for (const type of ["scroll", "resize"]) addEventListener(type, lookAround, { passive: true });
addEventListener("keydown", (event) => event.key === "f" && (event.ctrlKey || event.metaKey) && loadUpTo(Infinity));
setTimeout(() => loadUpTo(ROWS_WHILE_IDLE), 2000);
