"""Training: the loop, optimisers, workers, resuming and reports."""
