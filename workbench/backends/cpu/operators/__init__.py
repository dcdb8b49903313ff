"""For each kind of operator, the function that builds its steps."""
