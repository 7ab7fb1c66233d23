"""Beam search and sampling in torch, for any model that has a stepper."""
