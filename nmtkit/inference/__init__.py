"""Using trained models on text: translating, continuing and scoring it."""
