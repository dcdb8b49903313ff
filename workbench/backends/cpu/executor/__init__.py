"""Runs the steps of a plan: their parameters go into a command buffer, which a pool of threads works through."""
