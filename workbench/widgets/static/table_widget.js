export default widget((view) => fill(view.body, sortableTable(view, 16)));
