"""Which nodes run as one step: `patterns` names the fusions, and `epilogue` finds how many nodes a kernel can take."""
