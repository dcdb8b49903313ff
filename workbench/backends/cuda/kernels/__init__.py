"""The kernels. Shapes are parameters, so 14 kernels serve every model. All indices and strides count floats.

Most work on *quads*, which `quads.py` explains. A kernel's argument `p` is the record of its parameters.
The simulator supplies `cuda.threadIdx` and its like only in the module of the kernel that runs, so shared modules take
indices as arguments.
"""
