"""Text files: byte ranges, line numbers, compression and numbers."""
