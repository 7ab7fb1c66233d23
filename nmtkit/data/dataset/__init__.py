"""Reading a prepared folder for training: its shards, and the plan of its batches."""
