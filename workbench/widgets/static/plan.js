export default widget((view) => {
  fill(
    view.body,
    picture(view, "_arena", (key) => view.set("selected", key)),
    sortableTable(view),
  );
  reportWidth(view);
});
