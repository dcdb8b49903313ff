import { h } from "./base.js";

/** A box that calls `search(query)`, in lower case, at each key. Enter and the arrows call `step(1 or -1)`. */
export function searchBox(placeholder, search, step) {
  const box = h("input.wb-find", { type: "search", placeholder, spellcheck: false, "aria-label": "Find" });
  // The ellipsis of a name that was copied as it shows is no part of the name.
  box.oninput = () => search(box.value.trim().replace(/^…|…$/g, "").toLowerCase());
  box.onkeydown = (event) => {
    const direction = { Enter: 1, ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.isComposing || event.shiftKey) return;
    if (direction) {
      event.preventDefault();
      step(direction);
    } else if (event.key === "Escape" && box.value) {
      event.preventDefault();
      box.value = "";
      search("");
    }
  };
  return box;
}

/** As in "3 of 12", where the selection is match number `at`, or "12 matches" if `at` is -1. */
export function matchCount(at, count) {
  const total = count.toLocaleString("en");
  if (at >= 0) return `${(at + 1).toLocaleString("en")} of ${total}`;
  return count === 1 ? "1 match" : `${count ? total : "No"} matches`;
}

/** The position after or before `at` among `count`, going round. From none (-1), the first or the last. */
export function neighbour(at, direction, count) {
  return at < 0 && direction < 0 ? count - 1 : (at + direction + count) % count;
}
