"""Time each job beside every installed peer, and print a Markdown table.

Each contender runs in a process of its own, one after the other. A time counts only once the
answer has matched dsparse's position by position.
"""

import argparse
import importlib.util
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import inputs
import numpy as np
from jobs import JOBS
from measure import REFERENCE

#: The module in ``peers``, its name in the table, and what must be installed for it.
PEERS = {
    "scipy_alone": ("SciPy", "scipy"),
    "mapped_dask": ("dask.array", "dask"),
    "mkl": ("MKL", "sparse_dot_mkl"),
    "graphblas_peer": ("GraphBLAS", "graphblas"),
    "pytorch": ("PyTorch", "torch"),
    "scikit_learn": ("scikit-learn", "sklearn"),
    "scanpy_peer": ("Scanpy, AnnData", "scanpy"),
    "networkx_peer": ("NetworkX", "networkx"),
    "topn": ("sparse_dot_topn", "sparse_dot_topn"),
    "pydata_dask": ("Dask on pydata/sparse", "sparse"),
}


def _measure(name, folder, jobs, workers=0):
    script = Path(__file__).with_name("measure.py")
    command = [sys.executable, script, name, folder, str(workers), *[job.key for job in jobs]]
    print(f"running {name}", file=sys.stderr)
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    return [json.loads(line) for line in output.splitlines() if line.startswith("{")]


def _race(names, folder, jobs, options):
    """A shared machine's speed drifts, so dsparse and the peers near the best take turns."""
    turns = {}
    for turn in range(options.rounds):
        for name in (REFERENCE, *names):
            own = [job for job in jobs if not turn or _is_close(name, turns.get(job.key, {}))]
            workers = options.workers if name == REFERENCE else 0
            for record in _measure(name, folder, own, workers) if own else ():
                turns.setdefault(record["job"], {}).setdefault(name, []).append(record)
    return [_middle(records) for by_name in turns.values() for records in by_name.values()]


def _middle(records):
    wrong = [record for record in records if record.get("differs")]
    return (wrong or sorted(records, key=lambda r: r["seconds"])[(len(records) - 1) // 2 :])[0]


def _is_close(name, by_name):
    times = {
        n: _middle(own).get("seconds", math.inf) for n, own in by_name.items() if n != REFERENCE
    }
    return name == REFERENCE or (name in times and times[name] < 2 * min(times.values()))


def _ms(record):
    return f"{record['seconds'] * 1000:,.{1 if record['seconds'] < 0.1 else 0}f}"


def table(jobs, records):
    lines = [
        "| job | input | dsparse, ms | fastest peer, ms | ratio | target "
        "| peak MB, dsparse / peer | other peers, ms |",
        "|---|---|--:|---|--:|--:|--:|---|",
    ]
    ratios = {}
    for job in jobs:
        timed = sorted(
            (r for r in records if r["job"] == job.key and "seconds" in r),
            key=lambda r: r["seconds"],
        )
        ours = next(r for r in timed if r["contender"] == REFERENCE)
        best, *others = [r for r in timed if r is not ours] or [ours]
        ratio = best["seconds"] / ours["seconds"]
        ratios.setdefault(job.group, []).append(ratio)
        named = [f"{PEERS.get(r['contender'], ['none'])[0]} {_ms(r)}" for r in (best, *others)]
        target = (
            ""
            if job.target is None
            else f"{job.target:g}{'' if ratio >= job.target else ', missed'}"
        )
        memory = f"{ours['megabytes']:,.0f} / {best['megabytes']:,.0f}"
        cells = [
            job.title,
            job.data,
            _ms(ours),
            named[0],
            f"**{ratio:.1f}**",
            target,
            memory,
            "; ".join(named[1:]),
        ]
        lines.append(f"| {' | '.join(cells)} |")
    means = (f"{group} {statistics.geometric_mean(values):.1f}" for group, values in ratios.items())
    return "\n".join([*lines, "", f"Geometric mean of the ratios, by group: {', '.join(means)}."])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help="parts of job names or groups; all by default")
    parser.add_argument("--entries", type=float, default=25e6)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int, default=0, help="run dsparse on a local cluster")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--rounds", type=int, default=1, help="give the median of so many turns")
    parser.add_argument("--json", type=Path, help="also write every measurement here")
    options = parser.parse_args()
    jobs = [
        job
        for job in JOBS
        if any(part in job.key or part == job.group for part in options.jobs or [""])
    ]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for data in dict.fromkeys(job.data for job in jobs):
            arrays = getattr(inputs, data)(
                int(options.entries), np.random.default_rng(options.seed)
            )
            if arrays is None:
                print(f"skipping the input {data!r}: its file is absent", file=sys.stderr)
                jobs = [job for job in jobs if job.data != data]
            else:
                inputs.save(arrays, folder / data)
        if os.name == "posix":
            os.sync()  # or the first contender shares the cores with writing the inputs
        installed = [name for name in options.peers if importlib.util.find_spec(PEERS[name][1])]
        records = _race(installed, folder, jobs, options)
    print(table(jobs, records))
    if options.json:
        options.json.write_text(json.dumps(records, indent=1))
    if wrong := [f"{r['contender']} on {r['job']}" for r in records if r.get("differs")]:
        sys.exit(f"answers differ from dsparse's: {', '.join(wrong)}")


if __name__ == "__main__":
    main()
