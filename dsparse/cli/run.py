"""``dsparse run``: a script as a batch job."""

import html
import logging
import runpy
import sys
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from dsparse.cli.flags import writable_file
from dsparse.cli.session import Session, session_flags


def _run_script(script: Path) -> None:
    """As Python does: an uncaught error prints the script's own traceback, and gives status 1."""
    try:
        runpy.run_path(str(script), run_name="__main__")
    except Exception as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename != str(script):
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        sys.exit(1)


@contextmanager
def _reporting(client: Any, path: Path, script: Path) -> Iterator[None]:
    """Write the report however the script ends. It holds its own scripts, and so opens offline."""
    from distributed import performance_report

    report, code = performance_report(str(path), mode="inline"), script.read_text(errors="replace")
    client.sync(report.__aenter__)
    try:
        yield
    finally:
        if client.status == "running":
            client.sync(report.__aexit__, None, None, None, code=html.escape(code))
        else:
            click.echo("dsparse: no report was written, because the client is closed", err=True)


@click.command(context_settings={"allow_interspersed_args": False})
@click.option(
    "--report",
    type=click.Path(dir_okay=False, path_type=Path),
    callback=writable_file,
    metavar="OUT.html",
    help="Write Dask's performance report. With no cluster flag, it starts one local worker.",
)
@session_flags
@click.argument("script", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("args", nargs=-1, type=click.UNPROCESSED)
def run(script: Path, args: tuple[str, ...], report: Path | None, session: Session) -> None:
    """Run a Python script on a cluster, and exit with its status.

    All that the script computes goes to the cluster. What follows SCRIPT is the script's.
    """
    if report is not None and not (session.joins or session.starts):
        session = replace(session, workers=1)
    sys.argv = [str(script), *args]
    # Before local workers start, which inherit it, so that they import the script's modules too.
    sys.path.insert(0, str(script.resolve().parent))
    with session.open(worker_logs=logging.WARNING) as client, ExitStack() as stack:
        if client is not None:
            session.note(f"{len(client.nthreads())} workers, dashboard at {client.dashboard_link}")
        if report is not None:
            stack.enter_context(_reporting(client, report.absolute(), script))
        _run_script(script)
