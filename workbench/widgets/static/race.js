export default widget((view) => {
  fill(view.body, picture(view, "_svg"));
  reportWidth(view);
});
