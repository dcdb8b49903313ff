"""How a tensor lies in memory: the logical tensor beside its bytes."""
