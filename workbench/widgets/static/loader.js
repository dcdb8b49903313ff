import { fill, h, onEnter, widget } from "./base.js";
import { pathForm, uploadButton } from "./uploads.js";

function card(title, ...children) {
  return h(".wb-card", {}, h("b", {}, title), children);
}

/** The second step: each input's shape with a box for every open size, the backend, the threads and the button. */
function runForm(view, { name, facts, takes_picture, obstacle, inputs }, backend, threads) {
  const boxes = inputs.map(([, , sizes]) =>
    sizes.map(({ label, text, is_open }) =>
      h("input", { type: "text", value: text, readOnly: !is_open, placeholder: "any", "aria-label": label }),
    ),
  );
  const labelled = (label, control) => h("label", {}, h("span.wb-muted", { title: label }, label), control);
  const rows = inputs.map(([input, dtype, sizes], at) =>
    h(
      ".wb-fields",
      {},
      h(".wb-input-name", {}, h("div", {}, input), h(".wb-muted", {}, dtype)),
      sizes.map(({ label }, axis) => labelled(label, boxes[at][axis])),
    ),
  );
  const onclick = () => {
    const sizes = Object.fromEntries(inputs.map(([input], at) => [input, boxes[at].map(({ value }) => value)]));
    view.send("start", { sizes, backend: backend.value, threads: Number(threads.value) });
  };
  const follows = boxes.flat().some(({ value }) => !value) && "A size that is left empty follows the picture.";
  const note = takes_picture ? follows : `It will run on made-up numbers, not on a picture: ${obstacle}`;
  const settings = [h(".wb-input-name", {}, "Run with"), labelled("backend", backend), labelled("threads", threads)];
  const last = h(".wb-fields", {}, settings, h(".wb-spacer"), h("button.wb-primary", { onclick }, "Explore"));
  const title = h("div", {}, h("b", {}, name), h("span.wb-muted", {}, facts));
  return onEnter(h(".wb-run", {}, title, rows, note && h(".wb-muted", {}, note), last), onclick);
}

export default widget((view) => {
  const offers = view.get("_offers");
  const samples = offers.samples.map(([name, title, src]) =>
    h("button.wb-model", { onclick: () => view.send("sample", { name }) }, h("img", { src, alt: "" }), title),
  );
  const waiting = h(".wb-waiting");
  view.watch("_waiting _wanted", (names, wanted) => {
    const next = wanted ? h("b", {}, `Now add ${wanted}.`) : "You can add a missing file.";
    fill(waiting, names.length > 0 && [`Uploaded so far: ${names.join(", ")}. `, next]);
  });
  const place = offers.is_public ? "in this page's own folder" : "on the machine that runs this notebook";
  const cards = [
    card("A sample", samples),
    card(
      "A path or a hub name",
      pathForm(view, "Path, or hf://owner/name", "Load"),
      h(
        ".wb-muted",
        {},
        `A file or folder ${place}, or a name such as `,
        h("span.wb-example", {}, "hf://microsoft/resnet-50"),
      ),
    ),
    card(
      "An upload",
      h("div", {}, uploadButton(view, "Choose files…", { multiple: true, target: view.body })),
      h(".wb-muted", {}, `Or drop them here, up to ${view.get("_limit")}. For OpenVINO and Paddle, give both files.`),
      waiting,
    ),
  ];
  const backend = h(
    "select",
    { "aria-label": "backend" },
    offers.backends.map((name) => h("option", {}, name)),
  );
  const counts = Array.from({ length: offers.threads }, (_, at) =>
    h("option", { selected: at + 1 === offers.threads }, at + 1),
  );
  const [threads, second] = [h("select", { "aria-label": "threads" }, counts), h("div")];
  view.watch("_loaded", (loaded) => {
    fill(second, loaded.inputs && runForm(view, loaded, backend, threads));
    if (loaded.inputs && view.root.contains(document.activeElement)) second.scrollIntoView({ block: "nearest" });
  });
  const formats = h("span.wb-muted", {}, "ONNX, TFLite, Paddle, OpenVINO IR, TensorFlow or MindSpore Lite");
  const error = view.root.querySelector(".wb-error"); // moved to under the controls that cause it
  view.body.classList.add("wb-loader");
  fill(
    view.body,
    h(".wb-loader-title", {}, h("b", {}, "Open a model"), formats),
    h(".wb-cards", {}, cards),
    error,
    second,
  );
});
