"""Finding the best output, for any model that can take a step."""
