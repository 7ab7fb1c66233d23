"""The optimisers, and the schedule of their learning rates."""
