import { keysAreOn } from "./storage.js";
import { isTextField } from "./typing.js";

// Runs `commands[key]` for a key pressed outside any text field. Only the keys in `repeating` may be held down.
export function onKeys(commands, repeating = "jk") {
  document.addEventListener("keydown", (event) => {
    // Many layouts type a bracket with AltGr, which Windows reports as Ctrl and Alt, or with Option.
    const isTyped = event.altKey && "[]".includes(event.key);
    if (((event.ctrlKey || event.altKey) && !isTyped) || event.metaKey || isTextField(event.target)) return;
    if (document.querySelector("dialog[open]") || !(keysAreOn() || event.key === "?")) return;
    // Caps Lock must not turn "approve" into "approve the rest".
    const isLetter = /^[a-z]$/i.test(event.key);
    const key = isLetter && !event.shiftKey && event.getModifierState("CapsLock") ? event.key.toLowerCase() : event.key;
    if (!Object.hasOwn(commands, key)) return;
    event.preventDefault();
    if (!event.repeat || repeating.includes(key)) commands[key]();
  });
}
