"""From nodes to steps: choosing kernels, packing weights, and dividing the work into tasks."""
