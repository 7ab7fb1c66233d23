"""All that is particular to a run that starts from another model."""
