"""From Python functions to machine code: `params` checks what a kernel is given, and `compiler` compiles it."""
