// Where the focus goes when a redrawing removes, hides or disables the control that has it.
//
// Python's answers come at any moment, even between two keys. The browser would then give the focus to the page, and
// the next keys would be lost, or be taken for the notebook's commands.

/** What tells a control from the others of its widget, and is the same for one that is made anew in its place. */
function likeness(control) {
  const name = control.ariaLabel || control.title || (control.matches("button, summary") ? control.textContent : "");
  return name && `${control.tagName} ${control.type} ${name}`;
}

function canHaveFocus(element) {
  return element.isConnected && !element.disabled && element.checkVisibility();
}

/**
 * Keep the focus within `root` until the user moves it. If its control goes, the nearest widget around that holds it,
 * and hands it back when the control, or one like it, is there again.
 * @param {HTMLElement} root
 */
export function keepFocus(root, signal) {
  let chosen = null; // the control that the user last went to, with the widgets around it, the nearest first
  let isHandingOver = false;

  function heir() {
    if (canHaveFocus(chosen.control)) return chosen.control;
    const around = chosen.widgets.find(canHaveFocus);
    const name = likeness(chosen.control);
    const others = around && name ? [...around.querySelectorAll(chosen.control.tagName)] : [];
    const alike = others.filter((each) => likeness(each) === name && canHaveFocus(each));
    return alike.length === 1 ? alike[0] : around;
  }

  function restore() {
    const { activeElement, body } = document;
    if (!chosen || (activeElement !== body && !root.contains(activeElement))) return;
    isHandingOver = true;
    const next = heir();
    next?.focus({ preventScroll: true });
    if (next && !chosen.widgets.includes(next)) choose(next);
    isHandingOver = false;
  }

  function choose(control) {
    const widgets = [];
    for (let each = control.closest(".wb"); each; each = each.parentElement.closest(".wb")) widgets.push(each);
    chosen = { control, widgets };
  }

  root.addEventListener("focusin", (event) => isHandingOver || choose(event.target));
  // A redrawing has been seen to by then. If the focus is still outside, the user took it there.
  root.addEventListener("focusout", () => {
    setTimeout(() => {
      if (!root.contains(document.activeElement)) chosen = null;
    });
  });
  // A click on a widget that holds the focus already is a choice too.
  root.addEventListener(
    "pointerdown",
    () => chosen?.widgets.includes(document.activeElement) && choose(document.activeElement),
  );

  const redrawings = new MutationObserver(restore);
  redrawings.observe(root, { subtree: true, childList: true, attributeFilter: ["hidden", "disabled"] });
  signal.addEventListener("abort", () => redrawings.disconnect());
}
