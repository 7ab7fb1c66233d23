"""What comes before the first step: building the model, and checking that it fits in memory."""
