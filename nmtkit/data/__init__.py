"""From corpora to shards, and from shards to the plan of updates."""
