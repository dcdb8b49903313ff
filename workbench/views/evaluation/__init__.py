"""The report of an evaluation: its figures, its confusion matrix, and a gallery of its worst images."""
