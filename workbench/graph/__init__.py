"""A model as its author wrote it (`source`) and as we compute it (`graph`), and the means to build and rewrite one."""
