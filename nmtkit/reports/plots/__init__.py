"""Pictures of training and of attention."""
