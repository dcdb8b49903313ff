"""Predictions as pictures: the original image with the result laid over it, and a list of figures beside it."""
