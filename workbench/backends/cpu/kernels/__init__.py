"""The functions that Numba compiles. They know addresses and strides, in bytes, and nothing of graphs."""
