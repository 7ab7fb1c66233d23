"""Training on several workers: starting them, their places and signals, and summing their gradients."""
