// Who gets a key: the widget or the notebook.
//
// JupyterLab hears of each key before the focused element does, and outside a text box it takes plain keys as commands:
// the arrows change cell and `x` cuts one. It leaves a key alone if the focused element itself has this attribute.
const SUPPRESS = "data-lm-suppress-shortcuts";

/** Running cells, saving, finding, the file browser and the command palette work wherever the focus is. */
function isForNotebook({ key, shiftKey, ctrlKey, metaKey, altKey }) {
  const command = ctrlKey || metaKey;
  if (key === "Enter") return shiftKey || command || altKey;
  return command && (shiftKey ? /^[cs]$/i : /^[bfs]$/i).test(key);
}

/**
 * Give all other keys to whatever has the focus within `root`. Escape, where nothing uses it, goes back to the cell.
 * @param {HTMLElement} root
 */
export function keepKeys(root, signal) {
  const route = (event) => {
    if (root.contains(event.target)) event.target.toggleAttribute(SUPPRESS, !isForNotebook(event));
  };
  window.addEventListener("keydown", route, { capture: true, signal });
  root.addEventListener("keydown", (event) => {
    if (event.key !== "Escape" || event.defaultPrevented) return;
    /** @type {HTMLElement} */ (root.closest(".jp-Cell"))?.focus({ preventScroll: true });
  });
}
