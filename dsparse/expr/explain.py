"""A plan in words."""

from dsparse.expr.fusion import Plan
from dsparse.expr.lowering import lower
from dsparse.expr.nodes import MAX_FUSED, Apply, Node, Regroup, Rowwise, Shuffle, Source, Stored
from dsparse.kernels import backend_for
from dsparse.kernels.collect import collect
from dsparse.kernels.row_statistics import RowStatistic


def explain(root: Node) -> str:
    """One paragraph for each layer of tasks, inputs first."""
    lower(root)
    numbers: dict[str, int] = {}
    lines, pending = [], [root]
    while pending:
        node = pending[-1]
        needs = Plan(node, collect, ()).needs() if node.fusable else list(node.inputs)
        if missing := [need for need in needs if need.name not in numbers]:
            pending += reversed(missing)
            continue
        pending.pop()
        if node.name not in numbers:
            numbers[node.name] = len(numbers) + 1
            sources = ", ".join(dict.fromkeys(f"[{numbers[need.name]}]" for need in needs))
            tasks = len(lower(node).graph.layers[node.name])
            lines.append(
                f"[{len(numbers)}] {node.name.rsplit('-', 1)[0]}: {node.shape} {node.dtype} on "
                f"{node.device}, {tasks} task{'s' * (tasks != 1)}"
                + f", from {sources}"
                * bool(needs)
            )
            lines += [f"    {line}" for line in _describe(node)]
    return "\n".join(lines)


def _describe(node: Node) -> list[str]:
    if isinstance(node, Stored):
        return ["blocks that are already in the graph"]
    if isinstance(node, Source):
        return [
            "read again, after a statistic of the whole array"
            if node.passes
            else "read or generated block by block"
        ]
    if isinstance(node, Shuffle):
        return ["shuffle: not fused, because rows change blocks"]
    if isinstance(node, Regroup):
        return ["blocks regrouped: not fused, because the boundaries change"]
    if not node.fusable:
        return ["not fused, because it needs whole blocks"]
    return [
        "fused into one pass over each block:",
        *[line for _, line in dict.fromkeys(_steps(node))],
    ]


def _steps(node: Node) -> list[tuple[str, str]]:
    steps = [step for source in node.fused_inputs for step in _steps(source)]
    if isinstance(node, Apply):
        least = backend_for(node.device).GENERATE_FROM
        generated = node.step.generatable and not node.row_sparse
        kernel = (
            f"generated kernel from {least:,} entries, array function below"
            if generated
            else "array function on tiles"
        )
        operands = ", ".join(node.step.kinds)
        how = f"{node.label or 'astype'}({operands}): {kernel}"
        if any(isinstance(arg, RowStatistic) for arg in node.args):
            how += ", with each row's operand found in the same pass"
    elif isinstance(node, Rowwise):
        how = f"{node.label or node.func.__name__}: {node.func.__name__} kernel"
    else:
        how = f"{node.label}: only the selected rows are computed"
    if (
        node.accepts_fusion
        and not node.fused_inputs
        and any(isinstance(a, Node) and a.fusable for a in node.args)
    ):
        how += f" (its input is not fused: a task holds at most {MAX_FUSED} steps)"
    return [*steps, (node.token, f"  {how}")]
