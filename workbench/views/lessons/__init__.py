"""The pictures of the widgets that only the lessons use."""
