"""A local cluster with one worker for each GPU."""

import importlib.util
import logging
import operator
import os
from collections.abc import Sequence
from typing import Any

from distributed import Nanny, Scheduler, SpecCluster, WorkerPlugin
from distributed.worker_memory import parse_memory_limit

from dsparse.blocks import module_for

#: The part of a card that finished results may fill. The rest is for running tasks.
_HELD_SHARE = 0.5


class _StartCuda(WorkerPlugin):
    """Registers the serialisers before any block arrives, and spills before the card is full."""

    def __init__(self, share: float) -> None:
        self.share = share

    def setup(self, worker: Any) -> None:
        cupy = module_for("cuda")
        if hasattr(worker.data, "n"):  # with no memory limit, nothing spills
            _, total = cupy.cuda.runtime.memGetInfo()
            worker.data.n = min(worker.data.n, self.share * total)


def _device_names(gpus: str | Sequence[int]) -> list[str]:
    """What ``CUDA_VISIBLE_DEVICES`` calls each GPU. Numbers count those this process sees."""
    if isinstance(gpus, str) and gpus != "all":
        raise ValueError(f"gpus must be 'all' or a list of device numbers, not {gpus!r}")
    count = module_for("cuda").cuda.runtime.getDeviceCount()
    numbers = range(count) if isinstance(gpus, str) else [operator.index(n) for n in gpus]
    if not numbers or not all(0 <= number < count for number in numbers):
        raise ValueError(f"gpus must list device numbers from 0 to {count - 1}, not {gpus!r}")
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return [visible.split(",")[n].strip() if visible else str(n) for n in numbers]


def gpu_cluster(
    gpus: str | Sequence[int],
    *,
    host: str = "127.0.0.1",
    dashboard_address: str | None = "127.0.0.1:8787",
    memory_limit: Any = "auto",
    silence_logs: int = logging.WARNING,
    **options: Any,
) -> SpecCluster:
    """A started cluster, with no client, that has a worker for each GPU listed, or for ``"all"``.

    It is dask-cuda's if that is installed and no GPU is listed twice. The named options are those
    of ``LocalCluster``, and others go to ``LocalCUDACluster`` or to each ``Nanny``.
    """
    names = _device_names(gpus)
    if importlib.util.find_spec("dask_cuda") and len(set(names)) == len(names):
        from dask_cuda import LocalCUDACluster

        return LocalCUDACluster(
            CUDA_VISIBLE_DEVICES=",".join(names),
            host=host,
            dashboard_address=dashboard_address,
            memory_limit=memory_limit,
            silence_logs=silence_logs,
            **{"preload": ["dsparse.blocks"]} | options,
        )
    limit = parse_memory_limit(memory_limit, 1, len(names), logger=logging.getLogger(__name__))
    workers = {
        place: {
            "cls": Nanny,
            "options": {
                "host": host,
                "nthreads": 1,
                "memory_limit": limit,
                "silence_logs": silence_logs,
                "dashboard": False,
                "dashboard_address": f"{host}:0",
                "env": {"CUDA_VISIBLE_DEVICES": name},
                "plugins": [_StartCuda(_HELD_SHARE / names.count(name))],
                **options,
            },
        }
        for place, name in enumerate(names)
    }
    scheduler = {
        "host": host,
        "port": 0,
        "dashboard": dashboard_address is not None,
        "dashboard_address": dashboard_address or f"{host}:0",
    }
    return SpecCluster(workers, {"cls": Scheduler, "options": scheduler}, silence_logs=silence_logs)
