"""A first job for a new deployment. It checks its own answer.

dsparse run --workers 2 example_job.py [cpu|cuda]
"""

import math
import sys

import dask

import dsparse as ds

device = sys.argv[1] if len(sys.argv) > 1 else "cpu"
a = ds.random((200_000, 1_000), 0.02, seed=0, chunks=12_500, device=device)
unit_rows = a / a.norm(axis=1, keepdims=True)
# The transpose sends blocks between the workers.
norm, filled_rows = dask.compute(unit_rows.T.tostype("csr").norm(), a.any(axis=1).sum())
if not math.isclose(float(norm) ** 2, int(filled_rows)):
    sys.exit(f"wrong: {int(filled_rows)} unit rows have the squared norm {float(norm) ** 2}")
print(f"right: {int(filled_rows)} unit rows have the norm {float(norm):.6f}")
