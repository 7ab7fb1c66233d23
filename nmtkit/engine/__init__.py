"""Compiled code for a CPU: the Transformer's stepper and beam search, and the kernels of training.

A step of a small model is a hundred tiny operations, and torch takes longer to dispatch one than to do it.
The torch code in `nn`, `models` and `search` stays the reference, and runs wherever this cannot.
"""
