"""Sequence-level distillation: a small student learns to write what a teacher writes."""
