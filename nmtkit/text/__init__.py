"""Users' files and subword models."""
