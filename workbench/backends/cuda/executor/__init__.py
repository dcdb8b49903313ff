"""Running steps: `segment` queues them on a `device`, which is the `gpu` or the `simulator`."""
