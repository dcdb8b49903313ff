"""Looking inside a model: its tensors' values, the meaning of their axes, and what they depend on."""
