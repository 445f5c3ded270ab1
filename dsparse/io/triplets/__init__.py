"""Tables of (row, column, value), in text or Parquet."""

from dsparse.io.triplets.reading import read_triplets

__all__ = ["read_triplets"]
