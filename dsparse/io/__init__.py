"""Readers and writers. They run on the workers, and never gather the array."""
