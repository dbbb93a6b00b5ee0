// What people have chosen and typed but not yet submitted stays in their own browser, and never on the server.
// It goes after a week, and when they sign out.

const PREFIX = "countersign:unsent:";
const LIFETIME_MS = 7 * 24 * 3600 * 1000;
const KEYS_OFF = "countersign:keys-off";

// A browser may block storage or have it full. Deciding must still work there.
function attempt(action) {
  try {
    return action();
  } catch {
    return undefined;
  }
}

export const save = (key, entry) => attempt(() => localStorage.setItem(PREFIX + key, JSON.stringify({ ...entry, at: Date.now() })));
export const forget = (key) => attempt(() => localStorage.removeItem(PREFIX + key));

export function entries(scope = "") {
  const keys = attempt(() => Object.keys(localStorage)) ?? [];
  return keys
    .filter((key) => key.startsWith(PREFIX + scope))
    .map((key) => ({ ...attempt(() => JSON.parse(localStorage.getItem(key))), key: key.slice(PREFIX.length) }));
}

export const keysAreOn = () => !attempt(() => localStorage.getItem(KEYS_OFF));
export const switchKeys = (on) => attempt(() => localStorage.setItem(KEYS_OFF, on ? "" : "yes"));

for (const entry of entries()) if (!(Date.now() - entry.at < LIFETIME_MS)) forget(entry.key);

document.addEventListener("submit", (event) => {
  if (event.target.matches('[action="/accounts/logout/"]')) for (const entry of entries()) forget(entry.key);
});
