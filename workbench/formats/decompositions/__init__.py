"""Lowerings that several formats share, each written in our own operators."""
