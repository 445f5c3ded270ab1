"""A cluster of processes on this machine."""

import logging
import multiprocessing.spawn
import operator
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import dask
from distributed import Client, LocalCluster

from dsparse.cluster.setup import prepare

_LOOPBACK = "127.0.0.1"
_DASHBOARD_PORT = 8787
#: Dask gives up for good on a worker that is down 15 seconds after it died. That suits a batch
#: queue, but here it is only being restarted: slowly, or after dying again.
_KEEP_RESTARTING = {"distributed.deploy.lost-worker-timeout": "365 days"}


class LocalClient(Client):
    """A client that stops its cluster when it closes."""

    _owned: ExitStack | None = None

    def close(self, *args: Any, **kwargs: Any) -> Any:
        owned, self._owned = self._owned, None
        with owned or ExitStack():
            return super().close(*args, **kwargs)


@contextmanager
def _workers_skip_main() -> Iterator[None]:
    """Keep workers, restarted ones too, from running the user's script again as they start.

    Dask sends a script's functions by value, so workers need nothing from it. The script's own
    child processes are left as they are.
    """
    original = multiprocessing.spawn.get_preparation_data

    def preparation(name: str) -> dict[str, Any]:
        data = original(name)
        if not name.startswith("Dask Worker"):
            return data
        return {key: value for key, value in data.items() if not key.startswith("init_main_")}

    multiprocessing.spawn.get_preparation_data = preparation
    try:
        yield
    finally:
        multiprocessing.spawn.get_preparation_data = original


def local_cluster(
    n_workers: int | None = None,
    *,
    gpus: str | Sequence[int] | None = None,
    memory_limit: str | int | None = None,
    **cluster_options: Any,
) -> Client:
    """Start worker processes on this machine, and return a client that computations then go to.

    Leaving its ``with`` block, or ``close()``, stops them. Every socket is on loopback. The
    dashboard is at ``client.dashboard_link``: on port 8787, or on a free one if that is taken.

    The workers share the cores and the memory, unless ``memory_limit`` gives each one's. With
    ``gpus``, ``"all"`` or a list of device numbers, there is one worker for each GPU. Other
    options go to ``distributed.LocalCluster``, or with ``gpus`` to dask-cuda's cluster.
    """
    if n_workers is not None and operator.index(n_workers) < 1:
        raise ValueError(f"a cluster needs at least one worker, not {n_workers}")
    if n_workers is not None and gpus is not None:
        raise ValueError("give n_workers or gpus, not both: there is one worker for each GPU")
    options = {
        "host": _LOOPBACK,
        "dashboard_address": f"{_LOOPBACK}:{_DASHBOARD_PORT}",
        "silence_logs": logging.WARNING,
        **({} if memory_limit is None else {"memory_limit": memory_limit}),
        **cluster_options,
    }
    with ExitStack() as stack:
        stack.enter_context(_workers_skip_main())
        stack.enter_context(dask.config.set(_KEEP_RESTARTING))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", f"Port {_DASHBOARD_PORT} is already in use")
            if gpus is None:
                cluster = LocalCluster(n_workers=n_workers, **options)
            else:
                from dsparse.cluster.gpu import gpu_cluster

                cluster = gpu_cluster(gpus, **options)
        stack.enter_context(cluster)
        client = LocalClient(cluster)
        stack.callback(client.close)
        prepare(client)
        client._owned = stack.pop_all()
    return client
