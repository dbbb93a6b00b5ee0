// The cards that this person can decide, and the comments that they are writing: which is current, and what is chosen in each.

export const cards = () => [...document.querySelectorAll("[data-card][data-mine]")];
export const findings = () => [...document.querySelectorAll("[data-finding]")]; // Posted ones that this person can settle.
export const stops = () => [...document.querySelectorAll("[data-card][data-mine], [data-finding]")];
export const isOwn = (card) => "own" in card.dataset;
export const drafts = () => cards().filter((card) => !isOwn(card));
export const current = () => document.querySelector("[data-card].current");
export const field = (card, name) => card.querySelector(`[name="${name}-${card.dataset.card}"]`);
export const offers = (card, name, value) => card.querySelector(`[name^="${name}-"][value="${value}"]`);
export const chosen = (card, name = "choice") => card.querySelector(`[name^="${name}-"]:checked`)?.value ?? "";
export const undecided = () => drafts().filter((card) => !chosen(card));
export const editedFields = (card) => [...card.querySelectorAll("[data-original]")].filter((each) => each.value !== each.dataset.original);

export function check(card, name, value) {
  for (const input of card.querySelectorAll(`[name^="${name}-"]`)) input.checked = input.value === value;
}

export function mark(card) {
  current()?.classList.remove("current");
  card?.classList.add("current");
}

let isReading = false; // The person has moved through the diff by themselves since a key last took them to a card.

export const floor = () => Math.min(innerHeight, document.getElementById("decide")?.getBoundingClientRect().top ?? innerHeight);

export function goTo(card) {
  if (!card) return;
  isReading &&= isInView(card, 1);
  mark(card);
  card.focus({ preventScroll: true });
  if (!isInView(card, 1)) card.scrollIntoView({ block: card.offsetHeight > innerHeight * 0.7 ? "start" : "center" });
}

// Whether this share of the card, or of the window if that is smaller, can be seen above the bar.
export function isInView(card, share) {
  const box = card.getBoundingClientRect();
  return Math.min(box.bottom, floor()) - Math.max(box.top, 0) >= share * Math.min(box.height, floor()) - 1;
}

export function step(by) {
  goTo(stops()[stops().indexOf(current()) + by] ?? current());
}

export function moveOn() {
  const all = cards();
  const later = all.slice(all.indexOf(current()) + 1);
  const next = later.find((card) => undecided().includes(card)) ?? undecided()[0] ?? current();
  if (!(isReading && next)) return goTo(next);
  mark(next); // They will come to it, and the lines before it are not skipped.
  next.focus({ preventScroll: true });
}

// While someone reads on, an undecided draft that comes into view becomes the current one.
export function followScreen() {
  isReading = Boolean(document.getElementById("reader"));
  if (!isReading || (current() && isInView(current(), 0.1))) return;
  mark(undecided().find((card) => isInView(card, 0.5)) ?? current());
}

const SCROLLING_KEYS = [" ", "PageDown", "PageUp", "ArrowDown", "ArrowUp"];
for (const type of ["wheel", "touchmove"]) addEventListener(type, followScreen, { passive: true });
addEventListener("keydown", ({ key, target }) => SCROLLING_KEYS.includes(key) && !target.matches("input, textarea, select") && followScreen());
addEventListener("scroll", () => isReading && followScreen());
