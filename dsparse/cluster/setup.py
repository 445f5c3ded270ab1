"""Making a cluster ready for dsparse, whoever started it."""

import ctypes
import pkgutil
import platform

from distributed import Client, Worker, WorkerPlugin
from distributed.core import Status

import dsparse
from dsparse.cluster.dashboard import DashboardPage
from dsparse.cluster.ledger import BlockLedger

_LISTED = 3
#: glibc's ``M_MMAP_THRESHOLD`` and ``M_TRIM_THRESHOLD``, and their values.
_MALLOC_OPTIONS = {-3: 4 << 20, -1: 16 << 20}


class VersionError(RuntimeError):
    """A part of the cluster lacks dsparse, or has another version than the client."""


def _describe(who: str, answer: str | Exception) -> str:
    if isinstance(answer, Exception):
        return f"{who} lacks dsparse ({answer})"
    return f"{who} has dsparse {answer}"


def _mismatch(faults: list[str], wanted: str) -> VersionError:
    more = [f"and {len(faults) - _LISTED} more"] * (len(faults) > _LISTED)
    return VersionError(
        f"{', '.join(faults[:_LISTED] + more)}: install dask-dsparse {wanted}, "
        "the client's version, on the scheduler and on every worker"
    )


def check_versions(client: Client) -> None:
    """Raise ``VersionError`` unless the scheduler and every worker have the client's dsparse."""
    # The question is put with the standard library, which answers where dsparse is missing too.
    question = (pkgutil.resolve_name, "dsparse:__version__")
    try:
        answers = {"the scheduler": client.run_on_scheduler(*question)}
    except (ImportError, AttributeError) as error:
        answers = {"the scheduler": error}
    for address, answer in sorted(client.run(*question, on_error="return").items()):
        if not isinstance(answer, OSError):  # a worker that has just died
            answers[f"worker {address}"] = answer
    faults = [_describe(who, got) for who, got in answers.items() if got != dsparse.__version__]
    if faults:
        raise _mismatch(faults, dsparse.__version__)


class _VersionGuard(WorkerPlugin):
    """Stops a worker that joins later with another version, before it is given a task."""

    def __init__(self) -> None:
        self.wanted = dsparse.__version__

    def setup(self, worker: Worker) -> None:
        if dsparse.__version__ != self.wanted:
            # Dask only logs a plugin's error, and would go on to use the worker.
            worker.status = Status.closing_gracefully
            worker.loop.add_callback(worker.close, reason="dsparse-version-mismatch")
            raise _mismatch([_describe("this worker", dsparse.__version__)], self.wanted)


class _KeepSmallBuffers(WorkerPlugin):
    """A nanny has every freed buffer of 128 KB go back to the system, and a codec's or a tile's
    then costs more in page faults than in work. Blocks are larger, and still go back at once."""

    def setup(self, worker: Worker) -> None:
        if platform.libc_ver()[0] == "glibc":
            for option, value in _MALLOC_OPTIONS.items():
                ctypes.CDLL(None).mallopt(option, value)


def _worker_plugins(client: Client) -> dict[str, WorkerPlugin]:
    # Named for the client, so that jobs which share a cluster do not remove each other's.
    return {
        f"dsparse-version-{client.id}": _VersionGuard(),
        f"dsparse-ledger-{client.id}": BlockLedger(),
        f"dsparse-allocator-{client.id}": _KeepSmallBuffers(),
    }


def prepare(client: Client) -> None:
    """Check the cluster's dsparse, now and as workers join, and add the dashboard's page."""
    check_versions(client)
    client.register_plugin(DashboardPage())
    for name, plugin in _worker_plugins(client).items():
        client.register_plugin(plugin, name=name)


def release(client: Client) -> None:
    """Take what ``prepare`` put on the workers off a cluster that outlives the client."""
    for name in _worker_plugins(client):
        client.unregister_worker_plugin(name)
