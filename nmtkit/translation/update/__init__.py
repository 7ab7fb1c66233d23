"""Keeping translated files up to date with their sources, and keeping what people have corrected."""
