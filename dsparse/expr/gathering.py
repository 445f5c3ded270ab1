"""Computing a chain straight into one block, which spares making its blocks and joining them."""

import uuid

import numpy as np

from dsparse.blocks import Block, index_dtype, make_csr
from dsparse.expr.lowering import lower_sink
from dsparse.expr.nodes import Apply, Node
from dsparse.graph.operands import PerBlock
from dsparse.graph.partition import spans
from dsparse.graph.running import run
from dsparse.kernels.collect import collect_into


def can_gather(node: Node) -> bool:
    """Whether each block's place in the result is known. Tasks must also run in this process."""
    return (
        isinstance(node, Apply)
        and node.layout.counts is not None
        and (node.device, node.row_sparse) == ("cpu", False)
    )


def gather(node: Node) -> Block:
    entries = spans(node.layout.counts or ())
    stored, name = entries[-1].stop, f"{node.title('gather')}-{uuid.uuid4().hex}"
    width = index_dtype(*node.shape, stored)
    indptr = np.zeros(node.shape[0] + 1, width)
    out = make_csr(np.empty(stored, node.dtype), np.empty(stored, width), indptr, node.shape[1])
    places = PerBlock(list(zip(spans(node.chunks), entries)), token=name)
    keys = [(name, i) for i in range(len(entries))]
    layer = lower_sink(node, name, keys, collect_into, places, out)
    run(layer.graph, keys)
    return out
