"""Finding a metric by its name, and the metrics that need a neural encoder."""
