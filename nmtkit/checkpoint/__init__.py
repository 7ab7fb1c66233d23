"""Model folders: finding, saving, loading and averaging them."""
