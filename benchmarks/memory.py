"""Peak memory of a two-pass job over files, at two sizes.

The job reads counts, scales them by a column statistic, normalises the rows and writes a store,
on two threads with default settings. Each step runs in a process of its own.

    python benchmarks/memory.py [--entries 400_000_000] [--format anndata] [--folder DIR]

It exits with 1 if the peak is over 1.2 GB, or over 1.3 times that at a tenth of the entries.
"""

import argparse
import multiprocessing
import re
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import dask
import numpy as np

import dsparse as ds

COLUMNS, ENTRIES_A_ROW = 20_000, 1_000
MOST_BYTES, MOST_GROWTH = 1.2e9, 1.3
FORMATS = {
    "store": ("to_zarr", "read_zarr", ".zarr"),
    "anndata": ("to_anndata", "read_anndata", ".zarr"),
    "h5ad": ("to_anndata", "read_anndata", ".h5ad"),
}


def make(path: Path, writer: str, entries: int) -> None:
    shape, density = (max(1, entries // ENTRIES_A_ROW), COLUMNS), ENTRIES_A_ROW / COLUMNS
    counts = np.ceil(ds.random(shape, density, dtype="float32", values="gamma", seed=0))
    getattr(counts, writer)(path)


def job(path: Path, reader: str, out: Path) -> tuple[int, float]:
    """The peak resident bytes of this process, and the seconds that the job took."""
    start = time.perf_counter()
    with dask.config.set(num_workers=2):
        X = getattr(ds, reader)(path)
        Y = X / X.std(axis=0)
        (Y / Y.norm(axis=1, keepdims=True)).to_zarr(out, overwrite=True)
    seconds = time.perf_counter() - start
    # Linux's own figure. ru_maxrss would include the parent's memory from before the exec.
    (kibibytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    np.testing.assert_allclose(float(ds.read_zarr(out).norm()) ** 2, len(X), rtol=1e-4)
    return int(kibibytes) * 1024, seconds


def apart(function, *args):
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--entries", type=int, default=400_000_000, help="the larger size")
    parser.add_argument("--format", choices=FORMATS, default="store", help="what the job reads")
    parser.add_argument("--folder", help="where to put the files: up to 10 bytes an entry")
    options = parser.parse_args()
    writer, reader, suffix = FORMATS[options.format]
    peaks = []
    for entries in (options.entries // 10, options.entries):
        with tempfile.TemporaryDirectory(dir=options.folder) as folder:
            source, out = Path(folder, f"counts{suffix}"), Path(folder, "out.zarr")
            apart(make, source, writer, entries)
            if not peaks:  # compiling the kernels would raise the smaller peak, and hide growth
                apart(job, source, reader, Path(folder, "warm.zarr"))
            peak, seconds = apart(job, source, reader, out)
        print(f"{entries:>14,} entries: peak {peak / 1e6:,.0f} MB, {seconds:.1f} s", flush=True)
        peaks.append(peak)
    growth = peaks[1] / peaks[0]
    print(f"growth {growth:.2f}x; the limits are {MOST_GROWTH}x and {MOST_BYTES / 1e6:,.0f} MB")
    return int(growth > MOST_GROWTH or peaks[1] > MOST_BYTES)


if __name__ == "__main__":
    sys.exit(main())
