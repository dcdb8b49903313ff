"""Widgets as HTML files that open with no Python and no network.

Each widget's `for_page` gives a `Saved`: its traits, and what Python would have answered to the reader's choices.
`html.py` writes that with the widgets' own scripts, and static/page.js stands in for the kernel.
"""
