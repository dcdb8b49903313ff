"""Measurements of a compiled model: its speed and its accuracy."""
