"""Fused operations for training. Each computes what plain torch code would, in less time or memory."""
