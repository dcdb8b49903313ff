"""Live widgets, which bind the views to controls, and their scripts."""
