"""Time every operation beside its peers, on many kinds of input, and list the worst first.

Each setting takes a list, and every combination runs. A time counts only once the answer has
matched SciPy's. The peers run in this process, between dsparse's runs.
"""

import argparse
import contextlib
import json
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from itertools import chain, product
from pathlib import Path
from statistics import median_low

import dask
import inputs
import numpy as np
import scipy.io
import sweep_report
from contenders import PEERS, Contender, Ours
from dask.sizeof import sizeof
from dask.system import CPU_COUNT
from measure import median_seconds, peak_of, same_answer
from operations import OPERATIONS, operands
from peers.scipy_forms import on_rows

import dsparse as ds

SHAPES = {
    "skewed": lambda size, rng: inputs.skewed(size // 35, max(size // 400, 200), size, rng),
    "mesh": inputs.stencil,
    "wide": lambda size, rng: inputs.skewed(max(size // 10_000, 8), size // 3, size, rng, power=2),
    "tall": lambda size, rng: inputs.skewed(size // 4, 100, size, rng, power=2),
    "real": lambda size, rng: inputs.stiffness(size),
}
#: A peer that took this many times as long as the best, and this long, is spared larger inputs.
_HOPELESS_RATIO, _HOPELESS_SECONDS = 10, 0.02
#: A peer within this many times the best has its answer checked, and runs again.
_CLOSE_RATIO = 3
#: If SciPy is far behind, and takes longer than this, it gets no second run.
_SLOW_SECONDS = 0.1
#: Below this size a peer first has a run that is not timed, in which it may compile.
_COMPILING_ENTRIES = 1e5


@lru_cache(maxsize=3)
def _pair(shape, size, seed):
    rng = np.random.default_rng(seed)
    if shape == "rows":
        height, width = size // 6, 60
        ids = (np.sort(rng.choice(height, size // width, replace=False)) for _ in range(2))
        return [on_rows(rng.integers(1, 9, (len(i), width)), i, height) for i in ids]
    a = SHAPES[shape](size, rng)
    a.data = np.ceil(abs(a.data)).clip(1, 1e4)  # so that no dtype rounds a stored value to zero
    return a, a[rng.permutation(a.shape[0])]


def _timed(contender, operation):
    start = time.perf_counter()
    result = contender.run(operation)
    return result, time.perf_counter() - start


def _checker(operation, scipy_alone, result):
    def matches(answer):
        if not operation.repeatable:
            return answer.shape == result.shape
        if same_answer(answer, result):
            return True
        # SciPy adds float32 in float32, and over millions of rows its own answer drifts.
        wide = {name: scipy_alone.names[name].astype(float) for name in "AB"}
        return same_answer(answer, Contender(scipy_alone.names | wide, "").run(operation))

    return matches


def _race(operation, ours, scipy_alone, peers):
    """Those within reach of the best take turns, since a shared machine's speed drifts."""
    expected, first = _timed(scipy_alone, operation)
    matches = _checker(operation, scipy_alone, expected)
    answer, megabytes = peak_of(partial(ours.run, operation), collect=False)
    answer = ours.answer(answer)
    if not matches(answer):
        sys.exit(f"{operation.ours} differs from SciPy")
    times, result_bytes = {ours: [], scipy_alone: [first]}, sizeof(answer)
    del answer
    for peer in peers:
        if ours.names["size"] < _COMPILING_ENTRIES:
            peer.run(operation)
        result, first = _timed(peer, operation)
        if first >= _CLOSE_RATIO * min(chain(*times.values())) or matches(peer.answer(result)):
            times[peer] = [first]
        del result
    times[ours].append(_timed(ours, operation)[1])
    best = min(chain(*times.values()))
    close = [c for c, own in times.items() if c is ours or own[0] < _CLOSE_RATIO * best]
    close += [scipy_alone] * (scipy_alone not in close and times[scipy_alone][0] < _SLOW_SECONDS)

    def take_turns(rounds):
        for _, contender in product(range(rounds), close):
            times[contender].append(_timed(contender, operation)[1])

    take_turns(4 if best < 0.005 else 2 if best < 0.15 else 1)
    if any(median_low(times[contender]) > 1.5 * min(times[contender]) for contender in close):
        take_turns(4)
    seconds = {contender.title: median_low(own) for contender, own in times.items()}
    own = seconds.pop(ours.title)
    return {"seconds": own, "peers": seconds, "megabytes": megabytes, "result": result_bytes}


def sweep(case, options, hopeless):
    shape, stype, dtype, size = case
    form = "csc" if stype == "csc" else "csr"
    a, b = (x.astype(dtype).asformat(form) for x in _pair(shape, size, options.seed))
    given = operands(a, np.random.default_rng([options.seed, *map(ord, dtype)])) | {"A": a, "B": b}
    chosen = [op for op in OPERATIONS if any(part in op.ours for part in options.only)]
    ours, scipy_alone = Ours(given, stype), Contender(given, stype)
    with dask.config.set(scheduler="threads"):
        peers = [PEERS[name](given, stype) for name in options.peers]
    for operation in chosen:
        racing = [p for p in peers if p.text(operation) and (p.title, operation) not in hopeless]
        record = _race(operation, ours, scipy_alone, racing)
        limit = max(_HOPELESS_RATIO * min(record["peers"].values()), _HOPELESS_SECONDS)
        hopeless |= {(title, operation) for title, own in record["peers"].items() if own > limit}
        yield record | {
            "operation": operation.ours,
            "input": f"{shape}, {stype}, {dtype}",
            "size": size,
            "entries": int(a.nnz),
            "nbytes": a.data.nbytes + a.indices.nbytes,
            "workers": options.workers,
        }


def read_bandwidth():
    """Bytes a second that all cores read from memory."""
    parts = np.array_split(np.ones(1 << 27, np.uint32), CPU_COUNT)
    with ThreadPoolExecutor(CPU_COUNT) as pool:
        return (4 << 27) / median_seconds(lambda: list(pool.map(np.max, parts)), budget=0.3)


def cold_commands():
    with tempfile.TemporaryDirectory() as folder:
        path, copy = Path(folder, "small.mtx"), Path(folder, "copy.npz")
        scipy.io.mmwrite(path, inputs.stencil(10_000, np.random.default_rng(0)))
        convert = ["convert", path, copy, "--overwrite"]
        for args in (["--help"], ["info", path], ["stats", path], convert):
            command = [sys.executable, "-m", "dsparse", *args]
            run = partial(subprocess.run, command, check=True, capture_output=True)
            yield f"dsparse {args[0]}: {median_seconds(run):.2f} s"


def _options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--stypes", nargs="+", default=["csr", "csc", "row_sparse"])
    parser.add_argument("--dtypes", nargs="+", default=["float32", "float64", "int64"])
    parser.add_argument("--entries", nargs="+", type=float, default=[1e4, 1e6, 3e7])
    parser.add_argument("--only", nargs="+", default=[""], help="parts of the expressions to time")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS), help="and SciPy")
    parser.add_argument("--workers", type=int, default=0, help="run dsparse on a local cluster")
    parser.add_argument("--commands", action="store_true", help="time the commands, started cold")
    parser.add_argument("--json", type=Path, help="add each measurement to this file, as a line")
    parser.add_argument("--seed", type=int, default=1)
    return parser.parse_args()


def main():
    options = _options()
    warnings.simplefilter("ignore")
    if options.commands:
        return print(*cold_commands(), sep="\n")
    shapes = [shape for shape in options.shapes if shape != "real" or inputs.REAL_MATRIX.exists()]
    # A row-sparse array has one shape of its own.
    kinds = dict.fromkeys(
        ("rows" if stype == "row_sparse" else shape, stype, dtype)
        for shape, stype, dtype in product(shapes, options.stypes, options.dtypes)
    )
    records = []
    with ds.local_cluster(options.workers) if options.workers else contextlib.nullcontext():
        for kind in kinds:
            hopeless = set()
            for size in sorted(map(int, options.entries)):
                print("running", *kind, size, file=sys.stderr)
                bandwidth = {"bandwidth": read_bandwidth() if size >= 1e7 else None}
                new = [record | bandwidth for record in sweep((*kind, size), options, hopeless)]
                records += new
                if options.json:
                    with options.json.open("a") as lines:
                        lines.writelines(json.dumps(record) + "\n" for record in new)
    print(sweep_report.report(records))


if __name__ == "__main__":
    main()
