import { fill, h, widget } from "./base.js";

export default widget((view) => {
  const stages = view.get("_stages");
  const chooser = view.switch(
    "stage",
    stages.map(({ name }) => [name, name]),
  );
  for (const [at, { idle }] of stages.entries()) chooser.children[at].classList.toggle("wb-idle", idle);
  const words = h(".wb-words", { role: "status" });
  view.watch("stage", (now) => {
    const { about, outcome } = stages.find(({ name }) => name === now);
    fill(words, h("b", {}, outcome), " ", about);
  });
  fill(view.body, h(".wb-toolbar.wb-stages", {}, chooser), words, view.embed("graph"));
});
