"""What a tensor is: its type, and how it lies in memory or in a file."""
