"""The widgets of `wb.lessons`."""
