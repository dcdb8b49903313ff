"""What runs as one step: `patterns` has the candidates, and the other modules settle how much of each really fuses."""
