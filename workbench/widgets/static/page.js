// A saved page's stand-in for Jupyter and Python. pages/html.py packs what it reads.

import { fill, h } from "./base.js";

/** The traits that all widgets of a page have in common, if they have them at all. */
const SHARED = ["selected", "panel"];

function bytesOf(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return bytes;
}

/** A function from the number of a line of the contents to the value there. */
async function readContents() {
  const packed = new Blob([bytesOf(document.getElementById("contents").textContent)]);
  const lines = (await new Response(packed.stream().pipeThrough(new DecompressionStream("gzip"))).text()).split("\n");
  const revive = (_, value) => (typeof value?.$bytes === "string" ? new DataView(bytesOf(value.$bytes).buffer) : value);
  const values = [];
  return (at) => (values[at] ??= JSON.parse(lines[at], lines[at].includes('"$bytes"') ? revive : undefined));
}

/** A widget's traits, with as much of ipywidgets' model as `View` uses. It answers from what Python recorded. */
class SavedModel extends EventTarget {
  isSaved = true;

  /** `others` are all the page's models. */
  constructor({ traits, answers }, line, others) {
    super();
    this.valuesOf = (numbers) => Object.fromEntries(Object.entries(numbers).map(([name, at]) => [name, line(at)]));
    this.traits = this.valuesOf(traits);
    this.others = others;
    this.answers = answers.map(({ given, cases }) => ({
      given,
      cases: new Map(cases.map(([values, numbers]) => [JSON.stringify(values), numbers])),
    }));
  }

  get(name) {
    return this.traits[name];
  }

  /** Whether Python's answers to changes of this trait were recorded. */
  answersTo(name) {
    return this.answers.some(({ given }) => given.includes(name));
  }

  /** Listeners hear of the change once the answers to it are in too. */
  set(values) {
    const before = this.traits;
    const hasChanged = (name) => this.traits[name] !== before[name];
    this.traits = { ...before, ...values };
    for (const { given, cases } of this.answers) {
      const answer = given.some(hasChanged) && cases.get(JSON.stringify(given.map((name) => this.traits[name])));
      if (answer) Object.assign(this.traits, this.valuesOf(answer));
    }
    const changed = Object.keys(this.traits).filter(hasChanged);
    for (const name of changed) this.dispatchEvent(new Event(`change:${name}`));
    for (const name of changed.filter((each) => SHARED.includes(each))) {
      for (const other of this.others) if (name in other.traits) other.set({ [name]: this.get(name) });
    }
  }

  on(event, callback) {
    this.addEventListener(event, callback);
  }

  off(event, callback) {
    this.removeEventListener(event, callback);
  }
}

/** The widgets follow JupyterLab's attribute. */
function followTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const { dataset } = document.body;
  system.onchange = () => (dataset.jpThemeLight = String(dataset.theme !== "dark" && !system.matches));
  system.onchange(null);
}

/** Show the first widget. `scripts` are the default exports of the widgets' own modules. */
export default async (scripts) => {
  const main = document.querySelector("main");
  followTheme();
  try {
    const line = await readContents();
    const records = line(0);
    const models = [];
    for (const record of records) models.push(new SavedModel(record, line, models));
    const widgetAt = (at) => ({
      render: ({ el, signal }) => scripts[records[at].script].render({ model: models[at], el, signal, host }),
    });
    const host = { getWidget: async (reference) => widgetAt(Number(reference.split(":")[1])) };
    widgetAt(0).render({ el: fill(main), signal: new AbortController().signal });
  } catch (problem) {
    fill(main, h("p", {}, "This page cannot be shown. The file may be damaged, or this browser too old for it."));
    throw problem;
  }
};
