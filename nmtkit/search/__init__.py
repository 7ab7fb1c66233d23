"""What a search is asked and what it returns. The C engine and the torch models both work from these."""
