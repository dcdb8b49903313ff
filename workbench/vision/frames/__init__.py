"""Many pictures: reading folders, animations and videos, running a pipeline over them, and writing the results."""
