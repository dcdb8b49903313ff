// A widget's tie to its kernel: mending it, noticing its end, and keeping the saved picture current.

const SETTLED_MS = 700;
const AFTER_LAST_LOOK_MS = 150; // ipywidgets looks for a missing model every 100 ms
const VIEW_TYPE = "application/vnd.jupyter.widget-view+json";

/** anywidget hands scripts a wrapper. This gives ipywidgets' own model. */
function ownModel(model) {
  return model.widget_manager.get_model(model.get("_id"));
}

/**
 * anywidget 0.11 drops every message to a widget, for good, if its script takes over two seconds to start, as it does
 * on a busy laptop. Then messages go to ipywidgets' handler directly, and Python is asked for the state that was lost.
 */
export async function survivesSlowStart({ model }) {
  const own = await ownModel(model);
  setTimeout(() => showIfGivenUp(own), AFTER_LAST_LOOK_MS);
  const harmless = { content: { data: {} } };
  own._handle_comm_msg(harmless).catch(() => {
    const plain = Object.getPrototypeOf(Object.getPrototypeOf(own));
    own.comm?.on_msg(plain._handle_comm_msg.bind(own));
    own.comm?.send({ method: "request_state" }, {});
  });
}

/**
 * After a reload, JupyterLab looks for an output's widget for two seconds. If the widget arrives just as those end, the
 * output says "model not found" for good. Such an output is set again, which renders it again.
 */
function showIfGivenUp(own) {
  const shown = `.jp-OutputArea-child:has(+ * > * > .wb-picture-${own.model_id}) .jupyter-widgets:not(:has(*))`;
  if (!document.querySelector(shown)?.textContent.includes("model not found")) return;
  for (const { outputs } of own.widget_manager.context?.model.cells ?? []) {
    for (let at = 0; at < (outputs?.length ?? 0); at++) {
      if (outputs.get(at).data[VIEW_TYPE]?.model_id === own.model_id) outputs.set(at, outputs.get(at).toJSON());
    }
  }
}

/** Call back once the widget has no Python behind it: its kernel has restarted, died or been shut down. */
export async function onKernelEnd(model, signal, callback) {
  const own = await ownModel(model);
  if (signal.aborted) return;
  const kernel = model.widget_manager.kernel;
  const checkComm = () => own.comm_live || callback();
  const checkStatus = (_, status) => ["restarting", "autorestarting", "dead"].includes(status) && callback();
  own.on("comm_live_update", checkComm);
  kernel?.statusChanged.connect(checkStatus);
  kernel?.disposed.connect(callback);
  signal.addEventListener("abort", () => {
    own.off("comm_live_update", checkComm);
    kernel?.statusChanged.disconnect(checkStatus);
    kernel?.disposed.disconnect(callback);
  });
  checkComm();
}

/**
 * Hide the widget's saved picture (see notebook.py) while this view shows, and have it painted again after changes.
 * Painting keeps Python busy for a moment, so it waits until the pointer is still, or leaves.
 * @param {import("./base.js").View} view
 */
export function standInForPicture(view) {
  const picture = `.wb-picture-${view.get("_id")}`;
  const style = document.createElement("style");
  style.textContent = `${picture}, .jp-OutputArea-child:has(> * > ${picture}) { display: none; }`;
  view.root.before(style);

  let timer = null;
  const settled = () => {
    clearTimeout(timer);
    timer = null;
    if (!view.signal.aborted) view.send("settled");
  };
  const wait = () => {
    clearTimeout(timer);
    timer = setTimeout(settled, SETTLED_MS);
  };
  view.root.addEventListener("wb-change", wait);
  view.root.addEventListener("pointermove", () => timer && wait(), { capture: true });
  view.root.addEventListener("pointerleave", () => timer && settled()); // perhaps on its way to Save
}
