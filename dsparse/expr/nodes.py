"""The nodes of an expression. Each stands for an array split along its rows, and holds no data."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from dsparse.graph.naming import token_of
from dsparse.graph.operands import Argument
from dsparse.graph.partition import Chunks, chunk_bytes, csr_bytes
from dsparse.graph.tasks import Layer
from dsparse.kernels.steps import Step

#: The most operations in one task. It bounds recursion, and what each consumer recomputes.
MAX_FUSED = 48
_NAMED_STEPS = 4


@dataclass(frozen=True)
class Layout:
    """All that is known of an array without computing it."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    chunks: Chunks
    row_sparse: bool = False
    device: str = "cpu"
    #: A guess at the stored entries. It steers plans, and never changes a value.
    entries: float | None = None
    #: The stored entries of each block, where they are known exactly.
    counts: Chunks | None = None

    def derive(self, **changes: Any) -> Self:
        """The layout of a result whose pattern may differ."""
        return replace(self, **{"counts": None, "entries": self.known_entries, **changes})

    @property
    def known_entries(self) -> float | None:
        return self.entries if self.counts is None else sum(self.counts)

    @property
    def likely_entries(self) -> float:
        """Blocks of which nothing is known are taken to be of Dask's usual size."""
        known = self.known_entries
        guess = len(self.chunks) * chunk_bytes() / (self.dtype.itemsize + 4)
        return min(guess if known is None else known, math.prod(self.shape))

    @property
    def likely_bytes(self) -> float:
        return csr_bytes(0 if self.row_sparse else self.shape[0], self.likely_entries, self.dtype)

    def block_shape(self, height: int) -> tuple[int, ...]:
        return (height, *self.shape[1:])


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    """``args`` are nodes, ``Argument`` objects and constants. Identity comes from the fields."""

    label: str
    layout: Layout
    args: tuple[Any, ...]
    #: If the node is a product of two sparse arrays: each one's node, and whether it is transposed.
    factors: tuple[tuple["Node", bool], ...] | None = field(
        default=None, compare=False, kw_only=True
    )
    #: The layer of this node's blocks, once it is lowered.
    lowered: list[Layer] = field(default_factory=list, init=False)

    def __post_init__(self) -> None:
        # Worked out now, while the inputs' are at hand, so that no long chain recurses later.
        for name in ("token", "weight", "trail", "readers"):
            getattr(self, name)

    @cached_property
    def token(self) -> str:
        layout = self.layout
        own = [getattr(self, f.name) for f in fields(self)[2:] if f.init and f.compare]
        return token_of(
            type(self),
            layout.shape,
            layout.dtype,
            layout.chunks,
            layout.row_sparse,
            layout.device,
            own,
        )

    @cached_property
    def name(self) -> str:
        """The name of the node's tasks. The dashboard shows it up to the hyphen."""
        return f"{self.title()}-{self.token}"

    def title(self, *endings: str) -> str:
        fused = self.trail if self.fusable or not endings else ()
        return "_".join(["row_sparse" if self.layout.row_sparse else "csr", *fused, *endings])

    @property
    def fusable(self) -> bool:
        """Whether a consumer computes this node's tiles in its own task."""
        return False

    @property
    def accepts_fusion(self) -> bool:
        return self.fusable

    @cached_property
    def inputs(self) -> tuple["Node", ...]:
        nodes = (arg.node if isinstance(arg, NodeArgument) else arg for arg in self.args)
        return tuple(dict.fromkeys(node for node in nodes if isinstance(node, Node)))

    @cached_property
    def fused_inputs(self) -> tuple["Node", ...]:
        nodes = tuple(dict.fromkeys(a for a in self.args if isinstance(a, Node) and a.fusable))
        fits = self.accepts_fusion and sum(node.weight for node in nodes) < MAX_FUSED
        return nodes if fits else ()

    @cached_property
    def weight(self) -> int:
        return 1 + sum(node.weight for node in self.fused_inputs)

    @cached_property
    def trail(self) -> tuple[str, ...]:
        """The last few operations that the node's task performs."""
        before = [label for node in self.fused_inputs for label in node.trail]
        return tuple(dict.fromkeys(filter(None, [*before, self.label])))[-_NAMED_STEPS:]

    @cached_property
    def readers(self) -> frozenset["Source"]:
        """The sources that stream into this node block by block, and could be read again."""
        return frozenset().union(*[arg.readers for arg in self.args if isinstance(arg, Node)])

    shape = property(lambda self: self.layout.shape)
    dtype = property(lambda self: self.layout.dtype)
    chunks = property(lambda self: self.layout.chunks)
    row_sparse = property(lambda self: self.layout.row_sparse)
    device = property(lambda self: self.layout.device)

    def keys(self) -> list[tuple[str, int]]:
        name = self.name
        return [(name, i) for i in range(len(self.chunks))]


@dataclass(frozen=True, eq=False, repr=False)
class Stored(Node):
    """Blocks that a given layer holds: data in memory, futures, or tasks from elsewhere."""

    layer: Layer

    def __post_init__(self) -> None:
        self.lowered.append(self.layer)
        self.__dict__.update(name=self.layer.name, token=token_of("stored", self.layer.name))
        super().__post_init__()


@dataclass(frozen=True, eq=False, repr=False)
class Blockwise(Node):
    """``func(*args)`` for each block, in a task of its own."""

    func: Callable[..., Any]


@dataclass(frozen=True, eq=False, repr=False)
class Source(Blockwise):
    """Blocks read from files or generated, which are cheaper to make twice than to hold.

    The function's token and the arguments must cover the identity and version of what is read.
    """

    #: The tasks that must all finish before this reading starts.
    after: tuple[Layer, ...] = field(default=(), compare=False)
    #: How many whole-array statistics this reading waits behind, and which.
    passes: tuple[str, ...] = ()

    @cached_property
    def readers(self) -> frozenset["Source"]:
        return frozenset([self])


@dataclass(frozen=True, eq=False, repr=False)
class Rowwise(Node):
    """``func(*args)`` where a row depends only on that row of the inputs, so it runs on tiles.

    A function that can lengthen rows gives a ``bound``, which needs its inputs whole.
    """

    func: Callable[..., Any]
    bound: Callable[..., Any] | None = None
    #: Whether only the values of ``args[0]`` change, so that the result can share its pattern.
    keeps_pattern: bool = False
    #: Whether it copies from ``args[0]`` straight to its result, so that tiles would add a copy.
    copies_once: bool = False

    @property
    def fusable(self) -> bool:
        return True

    @property
    def accepts_fusion(self) -> bool:
        return self.bound is None


@dataclass(frozen=True, eq=False, repr=False)
class Apply(Node):
    """An elementwise step on ``args[0]``. The other arguments are its dense operands."""

    step: Step

    @property
    def fusable(self) -> bool:
        return True


@dataclass(frozen=True, eq=False, repr=False)
class Select(Node):
    """Block ``i`` is some rows, given by ``args[1]``, of block ``origins[i]`` of ``args[0]``."""

    origins: tuple[int, ...]

    @property
    def fusable(self) -> bool:
        return True


@dataclass(frozen=True, eq=False, repr=False)
class Regroup(Node):
    """Block ``i`` is the next ``groups[i]`` of the arguments' blocks, stacked."""

    groups: tuple[int, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Shuffle(Node):
    """Blocks put together from ``args[0]``, whose tasks give pieces. See ``graph.shuffle``."""

    duplicates: str | None = None
    reach: tuple[range, ...] | None = None

    @cached_property
    def readers(self) -> frozenset["Source"]:
        # A shuffle of pieces in no order holds them all anyway, so a second one would save nothing.
        return self.args[0].readers if self.reach else frozenset()


@dataclass(frozen=True, eq=False)
class Groups(Argument):
    """For each block of a ``Regroup``, the list of blocks that it would stack."""

    node: Regroup


@dataclass(frozen=True, eq=False)
class NodeArgument(Argument):
    """Another node's task results, untiled: this block's or, if ``shared``, its only one."""

    node: Node
    shared: bool = False

    @property
    def token(self) -> str:  # type: ignore[override]
        return f"{self.shared}-{self.node.token}"
