// What people have chosen and typed but not yet submitted stays in their own browser, and never on the server.
// It goes after a week, and when they sign out.

const PREFIX = "countersign:unsent:";
const DISCARDED = "countersign:discarded:"; // Ids of texts that the server offers again. They outlive a sign-out.
const DAY_MS = 24 * 3600 * 1000;
const KEYS_OFF = "countersign:keys-off";

// A browser may block storage or have it full. What it refuses is kept here, for as long as the page is open.
const refused = new Map();

function attempt(action) {
  try {
    return action();
  } catch {
    return undefined;
  }
}

function put(key, entry) {
  const json = JSON.stringify({ ...entry, at: Date.now() });
  refused.set(key, json);
  attempt(() => {
    localStorage.setItem(key, json);
    refused.delete(key);
  });
}

function remove(key) {
  refused.delete(key);
  attempt(() => localStorage.removeItem(key));
}

const get = (key) => attempt(() => JSON.parse(refused.get(key) ?? localStorage.getItem(key)));
const keysUnder = (prefix) => [...new Set([...(attempt(() => Object.keys(localStorage)) ?? []), ...refused.keys()])].filter((key) => key.startsWith(prefix));

export const save = (key, entry) => put(PREFIX + key, entry);
export const load = (key) => get(PREFIX + key);
export const forget = (key) => remove(PREFIX + key);
export const entries = (scope = "") => keysUnder(PREFIX + scope).map((key) => ({ values: {}, ...get(key), key: key.slice(PREFIX.length) }));

export const isDiscarded = (id) => Boolean(get(DISCARDED + id));
export const setDiscarded = (id, is) => (is ? put(DISCARDED + id, {}) : remove(DISCARDED + id));

export const saveForTab = (name, value) => attempt(() => sessionStorage.setItem(`countersign:${name}`, JSON.stringify(value)));
export const loadForTab = (name) => attempt(() => JSON.parse(sessionStorage.getItem(`countersign:${name}`)));

export const keysAreOn = () => !attempt(() => localStorage.getItem(KEYS_OFF));
export const switchKeys = (on) => attempt(() => localStorage.setItem(KEYS_OFF, on ? "" : "yes"));

for (const [prefix, days] of [[PREFIX, 7], [DISCARDED, 90]]) {
  for (const key of keysUnder(prefix)) if (!(Date.now() - get(key)?.at < days * DAY_MS)) remove(key);
}

document.addEventListener("submit", (event) => {
  if (event.target.matches('[action="/accounts/logout/"]')) for (const key of keysUnder(PREFIX)) remove(key);
});
