"""Making models in Python, joining and comparing them, and adding operators of one's own."""
