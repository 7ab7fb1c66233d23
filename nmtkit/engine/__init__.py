"""The C engine, which runs a Transformer on a CPU without torch. Its source is in csrc/decoder.

A step of a small model is a hundred tiny operations, and torch takes longer to dispatch one than to do it.
The torch models stay the reference, and run wherever the engine cannot.
"""
