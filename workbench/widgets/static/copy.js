import { h } from "./base.js";

/** Put text on the clipboard. `navigator.clipboard` is missing on a server without HTTPS, and this is not. */
export function copy(text) {
  const write = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
    event.stopImmediatePropagation();
  };
  window.addEventListener("copy", write, true);
  document.execCommand("copy");
  window.removeEventListener("copy", write, true);
}

/** A button that copies `text`, such as the whole of a name that shows cut short. It needs copy.css. */
export function copyButton(text, label = "Copy name") {
  const onclick = (event) => {
    const button = event.currentTarget;
    event.stopPropagation();
    copy(text);
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = label), 1200);
  };
  return h("button.wb-copy", { title: text, onclick }, label);
}
