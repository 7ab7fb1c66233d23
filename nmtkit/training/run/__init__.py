"""A run's folder: its recipe, its data, its checkpoints, its log and its final model."""
