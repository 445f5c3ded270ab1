"""The command line that the examples share."""

import argparse
import contextlib
import tempfile
from pathlib import Path

from distributed import Client


@contextlib.contextmanager
def command_line(description, make_data):
    """Yield the path to the data and a folder for results, connected to a scheduler if asked."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("path", nargs="?", help="the data; without it, some is generated")
    parser.add_argument(
        "--scheduler", help="a Dask scheduler's address; without it, threads are used"
    )
    parser.add_argument(
        "--output", type=Path, help="a folder for results; without it, they are not kept"
    )
    options = parser.parse_args()
    cluster = Client(options.scheduler) if options.scheduler else contextlib.nullcontext()
    with cluster, tempfile.TemporaryDirectory() as scratch:
        output = options.output or Path(scratch)
        output.mkdir(parents=True, exist_ok=True)
        yield options.path or make_data(output), output
