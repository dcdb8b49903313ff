"""From a graph to results: planning, memory, sessions and profiles."""
