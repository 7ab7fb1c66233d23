"""What the operating system provides: files, logging, processes and Unicode."""
