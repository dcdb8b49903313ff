"""From a graph and its input shapes to a plan. `planner.py` lists the stages."""
