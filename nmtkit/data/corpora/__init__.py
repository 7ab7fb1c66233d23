"""The corpora that are known by name, and fetching them."""
