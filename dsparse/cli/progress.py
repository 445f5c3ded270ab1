"""Progress on standard error: a bar on a terminal, and otherwise plain lines for a log."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from dask.callbacks import Callback

#: The tasks finished since the command began, and those known and unfinished.
Tally = tuple[int, int]

_TICK_SECONDS = 0.25
_FIRST_LINE_SECONDS, _LINE_SECONDS = 2, 10
_BAR_WIDTH = 30
_CLEAR_LINE = "\r\x1b[K"


class _ThreadTally(Callback):
    def __init__(self) -> None:
        super().__init__()
        self.done, self._running = 0, {}  # type: ignore[var-annotated]

    def _start_state(self, graph: Any, state: dict[str, Any]) -> None:
        self._running[id(state)] = state

    def _posttask(self, *task: Any) -> None:
        self.done += 1

    def _finish(self, graph: Any, state: dict[str, Any], failed: bool) -> None:
        self._running.pop(id(state), None)

    def __call__(self) -> Tally:
        states = list(self._running.values())
        return self.done, sum(len(s[k]) for s in states for k in ("waiting", "ready", "running"))


class _ClusterTally:
    """The scheduler's own counts, which take in whatever else runs there."""

    def __init__(self, client: Any) -> None:
        from dsparse.cluster.dashboard import TASK_COUNTS

        self._ask = partial(client.sync, getattr(client.scheduler, TASK_COUNTS))
        self._before, _ = self._ask()

    def __call__(self) -> Tally:
        try:
            done, left = self._ask()
        except Exception:  # the cluster has gone, which the computation itself reports
            return 0, 0
        return done - self._before, left


def _report(tally: Callable[[], Tally], stopped: threading.Event, stream: Any) -> None:
    started, due, drawn = time.monotonic(), _FIRST_LINE_SECONDS, False
    terminal = stream.isatty()
    while not stopped.wait(_TICK_SECONDS):
        done, left = tally()
        elapsed = time.monotonic() - started
        text = f"{done:,} of {done + left:,} tasks done, {elapsed:.0f} s"
        if terminal and (left or drawn):
            bar = "#" * (_BAR_WIDTH * done // max(done + left, 1))
            stream.write(_CLEAR_LINE + (f"[{bar:{_BAR_WIDTH}}] {text}" if left else ""))
            drawn = left > 0
        elif not terminal and left and elapsed >= due:
            stream.write(f"dsparse: {text}\n")
            due = int(elapsed) + _LINE_SECONDS
        stream.flush()
    stream.write(_CLEAR_LINE * drawn)
    stream.flush()


@contextmanager
def showing_progress(client: Any) -> Iterator[None]:
    """Report on every computation in the block, on the client's cluster or else on threads."""
    with ExitStack() as stack:
        tally = stack.enter_context(_ThreadTally()) if client is None else _ClusterTally(client)
        stopped = threading.Event()
        reporter = threading.Thread(target=_report, args=(tally, stopped, sys.stderr), daemon=True)
        reporter.start()
        try:
            yield
        finally:
            stopped.set()
            reporter.join(timeout=2)  # it may be waiting on a scheduler that has gone
