// Shows each comment that a colleague left on the host under its line, once both are on the page.

import { rowsAt } from "./lines.js";

const copies = new Map(); // By the comment in the list at the top.

export function positionAll() {
  for (const [remark, copy] of copies) {
    if (!remark.isConnected) copy.remove();
    if (!copy.isConnected) copies.delete(remark);
  }
  for (const remark of document.querySelectorAll("#remarks [data-place]")) {
    let last = !copies.has(remark) && rowsAt(remark.dataset.place).at(-1);
    if (!last) continue;
    while (last.nextElementSibling?.matches(".on-line:not(.own)")) last = last.nextElementSibling;
    const copy = Object.assign(document.createElement("div"), { className: "on-line from-host" });
    copy.append(remark.cloneNode(true));
    last.after(copy);
    copies.set(remark, copy);
  }
}

// The list is fetched again from time to time. It is left alone unless it has changed, or nobody is looking.
let shown;
const isList = ({ detail }) => detail.target?.id === "remarks";
document.addEventListener("htmx:beforeRequest", (event) => isList(event) && shown && document.hidden && event.preventDefault());
document.addEventListener("htmx:beforeSwap", (event) => {
  if (!isList(event) || !event.detail.shouldSwap) return;
  const gist = event.detail.serverResponse.replace(/<time.*?<\/time>/g, "");
  event.detail.shouldSwap = gist !== shown;
  shown = gist;
});
document.addEventListener("htmx:afterRequest", (event) => {
  const waiting = isList(event) && document.querySelector("#remarks [data-waiting]");
  if (waiting) waiting.textContent = " could not be fetched.";
});
