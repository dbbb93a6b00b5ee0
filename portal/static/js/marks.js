// Marking files as read. Each mark is sent at once, and a signature waits until the server has them all.

import { goTo, undecided } from "./cards.js";
import * as choosing from "./choosing.js";
import { currentFile, fileOf, files, fold, goToFile, isFolded, isLoaded, isOnScreen, linkTo } from "./files.js";

const boxOf = (file) => file.querySelector(".mark");
const reader = () => document.getElementById("reader");
const made = new Map(); // By path. A page that is drawn again may not have had them yet.
let sending = Promise.resolve();
let unsent = 0;

function show(file, isRead) {
  const box = boxOf(file);
  const change = "counts" in file.dataset ? isRead - box.defaultChecked : 0;
  box.checked = box.defaultChecked = isRead;
  linkTo(file)?.classList.toggle("is-read", isRead);
  const read = (reader().dataset.read = Number(reader().dataset.read) + change);
  for (const each of document.querySelectorAll("[data-read-count]")) each.textContent = read;
  const unread = document.getElementById("unread");
  if (!unread) return;
  unread.querySelector("[data-unread-count]").textContent = reader().dataset.total - read;
  unread.hidden = read >= reader().dataset.total;
}

function set(file, isRead) {
  const { path } = file.dataset;
  made.set(path, isRead);
  show(file, isRead);
  fold(file, isRead);
  unsent += 1;
  sending = sending.then(async () => {
    const request = { method: "POST", headers: JSON.parse(document.body.getAttribute("hx-headers")), body: new URLSearchParams({ path, read: isRead }), keepalive: true };
    const response = await fetch(`/reviews/${document.getElementById("desk").dataset.review}/read/`, request).catch(() => undefined);
    unsent -= 1;
    if (response?.status === 204) return true;
    made.set(path, !isRead);
    start();
    choosing.complain(`The portal did not store your mark on ${path}. Try again.`);
    return false;
  });
}

// A key never marks a file whose lines are off the screen, or yet to come: it goes to the file instead.
export function markAndMoveOn() {
  const file = currentFile();
  if (!file) return;
  const isUnread = (each) => boxOf(each) && !boxOf(each).checked;
  if (isUnread(file)) {
    if (!isOnScreen(file) || isFolded(file) || !isLoaded(file)) return goToFile(file);
    set(file, true);
  }
  const next = [...files().slice(files().indexOf(file)), ...files()].find(isUnread);
  if (next) goToFile(next);
  else if (undecided().length) goTo(undecided()[0]);
  else document.querySelector("#later-files, #unchanged-files")?.scrollIntoView({ block: "nearest" });
}

export function unmark() {
  const file = currentFile();
  if (file && boxOf(file)?.checked) set(file, false);
}

export function start() {
  for (const file of files()) if (boxOf(file) && made.has(file.dataset.path)) show(file, made.get(file.dataset.path));
}

document.addEventListener("change", ({ target }) => target.matches(".mark") && set(fileOf(target), target.checked));

document.addEventListener("htmx:confirm", (event) => {
  if (event.detail.elt.id !== "decide" || !unsent) return;
  event.preventDefault();
  sending.then((wasStored) => wasStored && event.detail.issueRequest(true));
});

export const afterSending = (action) => sending.then(action);
