/** The top and the bottom of the part of `element` that is not scrolled out of sight, in the window's pixels. */
function visibleSpan(element) {
  let top = 0;
  let bottom = window.innerHeight;
  for (let each = element; each && each !== document.body; each = each.parentElement) {
    if (each !== element && getComputedStyle(each).overflowY === "visible") continue;
    const box = each.getBoundingClientRect();
    top = Math.max(top, box.top);
    bottom = Math.min(bottom, box.bottom);
    if (each === document.fullscreenElement) break;
  }
  return { top, bottom };
}

/**
 * Slide a notice into the visible part of `root`, which may be taller than the window. `position: sticky` cannot, as
 * every output of a notebook is a scrolling box of its own. Call the returned function when the notice changes.
 * @param {HTMLElement} notice
 */
export function keepInSight(notice, root, signal) {
  const follow = () => {
    if (notice.hidden || !notice.isConnected) return;
    notice.style.translate = "";
    const { top, bottom } = visibleSpan(root);
    const box = notice.getBoundingClientRect();
    if (bottom - top < box.height) return;
    const shift = Math.max(top - box.top, Math.min(0, bottom - box.bottom));
    notice.style.translate = `0 ${shift}px`;
  };
  window.addEventListener("scroll", follow, { capture: true, passive: true, signal });
  return follow;
}
