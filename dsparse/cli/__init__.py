"""The ``dsparse`` command. Dask, NumPy and Numba are imported only once a command needs them."""

import os
import signal
import sys
import threading
from typing import Any, NoReturn

import click

import dsparse
from dsparse.cli.convert import convert
from dsparse.cli.credentials import credentials
from dsparse.cli.describe import info, spy, stats
from dsparse.cli.run import run

_TERMINATED = 128 + signal.SIGTERM
_GRACE_SECONDS = 3


@click.group(commands=[info, stats, convert, spy, run, credentials])
@click.version_option(dsparse.__version__, message="dsparse %(version)s")
def commands() -> None:
    """Inspect, convert and compute on large sparse arrays, on threads or on a Dask cluster."""


def _stop(number: int, frame: Any) -> NoReturn:
    """Unwind, so that the cluster stops and no half-written output stays."""
    signal.signal(number, lambda *_: None)  # batch systems signal the job and its group alike
    raise SystemExit(_TERMINATED)


def _leave_soon() -> None:
    """Python waits at exit for tasks still running on threads, which nothing can interrupt."""
    sys.stdout.flush()
    timer = threading.Timer(_GRACE_SECONDS, os._exit, [_TERMINATED])
    timer.daemon = True
    timer.start()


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
    except SystemExit as stop:
        if stop.code == _TERMINATED:
            _leave_soon()
        raise
