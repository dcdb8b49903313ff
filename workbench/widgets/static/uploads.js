// The script's side of uploads.py.

import { h, onEnter } from "./base.js";

/** A button that picks files and sends them. Files that are dropped on `target` go the same way. */
export function uploadButton(view, label, { accept = "", multiple = false, target = null }) {
  let token, files;
  const offer = (picked) => {
    files = [...picked].slice(0, multiple ? undefined : 1);
    token = String(Math.random());
    if (files.length)
      view.send("offer", { token, names: files.map(({ name }) => name), sizes: files.map(({ size }) => size) });
  };
  view.listen("msg:custom", async (wanted) => {
    if (wanted.token !== token) return;
    const file = files[wanted.file];
    try {
      const piece = await file.slice(wanted.start, wanted.end).arrayBuffer();
      if (piece.byteLength !== wanted.end - wanted.start) throw new Error("it has become shorter");
      view.send("piece", { token: wanted.token, file: wanted.file }, [piece]);
    } catch (error) {
      view.send("cancel", { problem: `${file.name} cannot be read (${error.message})` });
    }
  });

  const input = h("input", { type: "file", accept, multiple, hidden: true });
  input.onchange = () => {
    offer(input.files);
    input.value = ""; // so that the same file can be picked again
  };
  for (const name of target ? ["dragover", "dragleave", "drop"] : []) {
    target.addEventListener(name, (event) => {
      event.preventDefault();
      event.stopPropagation();
      target.classList.toggle("wb-dropping", name === "dragover");
      if (name === "drop") offer(event.dataTransfer.files);
    });
  }
  return [h("button", { title: `Up to ${view.get("_limit")}`, onclick: () => input.click() }, label), input];
}

/** A box for a path, which is sent as the event "path". */
export function pathForm(view, placeholder, label) {
  const input = h("input", { type: "text", placeholder, spellcheck: false, "aria-label": placeholder });
  const onclick = () => {
    if (input.value.trim()) view.send("path", { path: input.value.trim().replace(/^(["'])(.*)\1$/, "$2") });
  };
  return h(".wb-path-form", {}, onEnter(input, onclick), h("button", { onclick }, label));
}
