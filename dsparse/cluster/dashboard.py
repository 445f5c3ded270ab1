"""The dsparse page of the scheduler's dashboard: live arrays, and how they lie on the workers."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import distributed.http
import jinja2
from dask.utils import format_bytes
from distributed import Scheduler, SchedulerPlugin
from distributed.dashboard.scheduler import template_variables
from tornado.web import RequestHandler

from dsparse.cluster.ledger import QUERY, HeldBlock

#: The request that the scheduler answers with its finished and unfinished tasks.
TASK_COUNTS = "dsparse_task_counts"
_PAGE = "dsparse"
_MOST_ARRAYS = 50


@dataclass
class LiveArray:
    """The blocks of one array that are on workers now."""

    name: str
    planned_blocks: int
    by_worker: dict[str, list[HeldBlock]]
    #: One copy of each block, by its number.
    blocks: dict[int, HeldBlock] = field(default_factory=dict)

    @property
    def nbytes(self) -> int:
        return sum(block.nbytes for block in self.blocks.values())

    @property
    def shape(self) -> tuple[int, ...]:
        shapes = [block.shape for block in self.blocks.values()]
        return (sum(shape[0] for shape in shapes), *shapes[0][1:])

    @property
    def loads(self) -> dict[str, int]:
        return {worker: sum(b.nbytes for b in held) for worker, held in self.by_worker.items()}

    @property
    def imbalance(self) -> float:
        """The fullest worker's bytes over the mean."""
        loads = self.loads.values()
        return max(loads) * len(loads) / sum(loads)


async def live_arrays(scheduler: Scheduler) -> list[LiveArray]:
    """The arrays with a block on some worker, largest first."""
    replies = await scheduler.broadcast(msg={"op": QUERY}, on_error="ignore")
    found: dict[str, dict[str, list[HeldBlock]]] = defaultdict(lambda: defaultdict(list))
    for address, reply in replies.items():
        for record in reply:
            block = HeldBlock(*record)
            found[block.array][address].append(block)
    workers = {
        address: f"{state.name} ({address})" if state.name != address else address
        for address, state in scheduler.workers.items()
    }
    arrays = []
    for name, held in found.items():
        by_worker = {label: held[address] for address, label in workers.items()}
        blocks = {block.number: block for own in by_worker.values() for block in own}
        group = scheduler.task_groups.get(name)
        if blocks and group is not None:
            planned = sum(group.states.values()) - group.states["forgotten"]
            arrays.append(LiveArray(name, max(planned, max(blocks) + 1), by_worker, blocks))
    return sorted(arrays, key=lambda array: -array.nbytes)


@cache
def _template() -> jinja2.Template:
    folders = [Path(__file__).parent, Path(distributed.http.__file__).with_name("templates")]
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(folders), autoescape=True)
    environment.filters |= {"bytes": format_bytes, "grouped": "{:,}".format}
    return environment.get_template("dashboard.html")


class _Handler(RequestHandler):
    def initialize(self, scheduler: Scheduler) -> None:
        self.scheduler = scheduler

    async def get(self) -> None:
        arrays = await live_arrays(self.scheduler)
        self.write(
            _template().render(
                template_variables(self.scheduler),
                arrays=arrays[:_MOST_ARRAYS],
                omitted=len(arrays[_MOST_ARRAYS:]),
            )
        )


def _task_counts(scheduler: Scheduler) -> tuple[int, int]:
    unfinished = ("waiting", "queued", "no-worker", "processing")
    groups = scheduler.task_groups.values()
    return scheduler.n_tasks, sum(group.states[state] for group in groups for state in unfinished)


class DashboardPage(SchedulerPlugin):
    """Adds the page, its tab and the counts behind a command's progress to a running scheduler."""

    name = "dsparse-dashboard"
    idempotent = True

    async def start(self, scheduler: Scheduler) -> None:
        scheduler.handlers[TASK_COUNTS] = lambda: _task_counts(scheduler)
        if not scheduler.http_application.applications:
            return  # the dashboard is turned off
        # The pattern allows for a --dashboard-prefix.
        route = (rf"(?:/.*)?/{_PAGE}", _Handler, {"scheduler": scheduler})
        scheduler.http_application.add_handlers(".*", [route])
        template_variables(scheduler)["pages"].append(_PAGE)
