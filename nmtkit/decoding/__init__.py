"""Running a search: token ids go in, and token ids come out."""
