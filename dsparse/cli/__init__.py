"""The ``dsparse`` command. Dask, NumPy and Numba are imported only once a command needs them."""

import signal
import sys
from typing import Any, NoReturn

import click

import dsparse
from dsparse.cli.convert import convert
from dsparse.cli.credentials import credentials
from dsparse.cli.describe import info, spy, stats
from dsparse.cli.run import run


@click.group(commands=[info, stats, convert, spy, run, credentials])
@click.version_option(dsparse.__version__, message="dsparse %(version)s")
def commands() -> None:
    """Inspect, convert and compute on large sparse arrays, on threads or on a Dask cluster."""


def _stop(number: int, frame: Any) -> NoReturn:
    """Unwind, so that the cluster stops and no half-written output stays."""
    signal.signal(number, signal.SIG_IGN)  # batch systems signal the job and its group alike
    raise SystemExit(128 + number)


def _fail(message: str, status: int) -> NoReturn:
    click.echo(f"dsparse: error: {' '.join(message.split())}", err=True)
    sys.exit(status)


def main() -> NoReturn:
    signal.signal(signal.SIGTERM, _stop)
    try:
        sys.exit(commands(sys.argv[1:] or ["--help"], "dsparse", standalone_mode=False))
    except click.ClickException as error:
        _fail(error.format_message(), error.exit_code)
    except click.Abort:
        _fail("interrupted", 128 + signal.SIGINT)
