"""`wb.benchmark` and its kin: how fast a session is, and whether its answers are right."""
