"""Reports on stored models and runs: `info`, `compare` and plots."""
