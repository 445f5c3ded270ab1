"""Where a command computes: the flags that choose it, and what surrounds the work."""

import json
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

import dsparse as ds
from dsparse.cli.flags import Numbers, flag_group

_POLL_SECONDS = 0.1
#: A worker's libraries take more than this, so under a lower limit it would restart for ever.
_LEAST_MEMORY = 100_000_000
#: The library's errors advise keywords, which here are flags.
_FLAGS = {
    "overwrite=True": "--overwrite",
    "resume=True": "--resume",
    "multilabel=True": "--multilabel",
    "labels=True": "--labels separate",
    "header=True": "--header",
    "header=False": "--no-header",
    "n_features=": "--n-features ",
    "columns=": "--columns ",
    "genome=": "--genome ",
    "dtype=": "--dtype ",
}


def _gpus(context: click.Context, flag: click.Parameter, text: str | None) -> Any:
    return text if text in (None, "all") else list(Numbers().convert(text, flag, context))


def _size(context: click.Context, flag: click.Parameter, text: str | None) -> int | None:
    if text is None:
        return None
    from dask.utils import parse_bytes

    try:
        size = parse_bytes(text)
    except (ValueError, OverflowError):
        raise click.BadParameter(f"{text!r} is not a size, such as 4GB") from None
    if size < _LEAST_MEMORY:
        raise click.BadParameter(f"{size:,} bytes cannot hold a worker: give a size such as 4GB")
    return size


@dataclass(frozen=True)
class Session:
    scheduler: str | None
    scheduler_file: Path | None
    wait_workers: int | None
    wait_timeout: float
    workers: int | None
    gpus: Any
    memory_limit: int | None
    quiet: bool
    debug: bool

    def __post_init__(self) -> None:
        ways = (self.scheduler, self.scheduler_file, self.workers, self.gpus)
        if sum(way is not None for way in ways) > 1:
            raise click.UsageError(
                "give only one of --scheduler, --scheduler-file, --workers and --gpus"
            )
        if self.wait_workers and not self.joins:
            raise click.UsageError("--wait-workers needs --scheduler or --scheduler-file")
        if self.memory_limit is not None and not self.starts:
            raise click.UsageError("--memory-limit needs --workers or --gpus")

    @property
    def joins(self) -> bool:
        return self.scheduler is not None or self.scheduler_file is not None

    @property
    def starts(self) -> bool:
        return self.workers is not None or self.gpus is not None

    def note(self, message: str) -> None:
        if not self.quiet:
            click.echo(f"dsparse: {message}", err=True)

    @contextmanager
    def open(self, worker_logs: int = logging.CRITICAL) -> Iterator[Any]:
        """The client, or None on threads. Progress shows meanwhile, and an error is one line."""
        from dsparse.cli.progress import showing_progress

        with one_line_errors(unless=self.debug), ExitStack() as stack:
            client = None
            if self.joins:
                client = stack.enter_context(self._joined())
            elif self.starts:
                client = stack.enter_context(self._started(worker_logs))
            if not self.quiet:
                stack.enter_context(showing_progress(client))
            yield client

    def _started(self, worker_logs: int) -> Any:
        return ds.local_cluster(
            self.workers,
            gpus=self.gpus,
            memory_limit=self.memory_limit,
            silence_logs=logging.WARNING if self.debug else worker_logs,
        )

    @contextmanager
    def _joined(self) -> Iterator[Any]:
        from distributed import Client

        from dsparse.cluster.setup import prepare, release

        deadline = time.monotonic() + self.wait_timeout

        def wait_until(ready: Callable[[], bool], fault: Callable[[], str]) -> None:
            while not ready():
                if time.monotonic() > deadline:
                    raise TimeoutError(f"{fault()} after {self.wait_timeout:g} s (--wait-timeout)")
                time.sleep(_POLL_SECONDS)

        address = self.scheduler
        if (file := self.scheduler_file) is not None:
            wait_until(lambda: bool(_address_in(file)), lambda: f"no scheduler has written {file}")
            address = _address_in(file)
        with Client(address, timeout=max(deadline - time.monotonic(), 1)) as client:
            wanted = self.wait_workers or 1
            wait_until(
                lambda: len(client.nthreads()) >= wanted,
                lambda: f"{len(client.nthreads())} of {wanted} workers have joined {address}",
            )
            prepare(client)
            try:
                yield client
            finally:
                if client.status == "running":
                    with suppress(OSError):  # the scheduler has gone
                        release(client)


def _address_in(scheduler_file: Path) -> str | None:
    """None until the scheduler has finished writing. Dask's own wait for that has no end."""
    with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
        return json.loads(scheduler_file.read_bytes())["address"]
    return None


@contextmanager
def one_line_errors(unless: bool = False) -> Iterator[None]:
    try:
        yield
    except click.ClickException:
        raise
    except Exception as error:
        if unless:
            raise
        raise click.ClickException(_explain(error)) from error


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}"
    message = str(error)
    expected = (ValueError, TypeError, OSError, ImportError, RuntimeError)
    if not (message and isinstance(error, expected)):
        return f"{type(error).__name__}: {message}"
    for keyword, flag in _FLAGS.items():
        message = message.replace(f" {keyword}", f" {flag}")
    return message


session_flags = flag_group(
    "session",
    Session,
    click.option("--scheduler", metavar="ADDRESS", help="Compute on this running cluster."),
    click.option(
        "--scheduler-file",
        type=click.Path(dir_okay=False, path_type=Path),
        help="Compute on the cluster whose scheduler writes this file.",
    ),
    click.option(
        "--wait-workers",
        type=click.IntRange(1),
        metavar="N",
        help="Start once that cluster has N workers.  [default: 1]",
    ),
    click.option(
        "--wait-timeout",
        type=click.FloatRange(0),
        default=60,
        metavar="SECONDS",
        help="Give up on the scheduler and workers after this long.  [default: 60]",
    ),
    click.option(
        "--workers", type=click.IntRange(1), metavar="N", help="Start a local cluster of N workers."
    ),
    click.option(
        "--gpus",
        callback=_gpus,
        metavar="LIST",
        help="Start a local worker for each of these GPUs: 0,1 or all.",
    ),
    click.option(
        "--memory-limit", callback=_size, metavar="SIZE", help="For each local worker, such as 4GB."
    ),
    click.option("--quiet", is_flag=True, help="Show no progress."),
    click.option("--debug", is_flag=True, help="Show tracebacks and the workers' warnings."),
)
