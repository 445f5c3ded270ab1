"""The sweep's tables. For saved runs: python benchmarks/sweep_report.py FILE..."""

import json
import math
import sys
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean, median


def _grouped(records, *fields):
    groups = defaultdict(list)
    for record in records:
        groups[tuple(record[field] for field in fields)].append(record)
    return groups


def _table(titles, rows):
    def line(cells):
        return f"| {' | '.join(f'{c:,.2f}' if isinstance(c, float) else str(c) for c in cells)} |"

    rules = ["---" if isinstance(cell, str) else "--:" for cell in (rows[0] if rows else titles)]
    return "\n".join([line(titles), f"|{'|'.join(rules)}|", *map(line, rows)])


def _to_scipy(record):
    return record["peers"]["SciPy"] / record["seconds"]


def _to_best(record):
    return min(record["peers"].values()) / record["seconds"]


def _is_clear_loss(record):
    """Behind SciPy by more than noise and Dask's fixed cost explain."""
    return _to_scipy(record) < 0.8 and record["seconds"] - record["peers"]["SciPy"] > 0.003


def _summary(group):
    return [
        median(r["seconds"] for r in group) * 1e3,
        geometric_mean(map(_to_scipy, group)),
        geometric_mean(map(_to_best, group)),
        round(100 * sum(_to_scipy(r) < 1 for r in group) / len(group)),
        round(100 * sum(map(_is_clear_loss, group)) / len(group)),
    ]


_SUMMARY = ["median ms", "to SciPy", "to the fastest peer", "% slower than SciPy", "% clearly"]


def _by_size(records):
    rows = [
        [
            f"{workers} workers" if workers else "threads",
            size,
            len(_grouped(g, "input")),
            *_summary(g),
        ]
        for (workers, size), g in sorted(_grouped(records, "workers", "size").items())
    ]
    return _table(["on", "entries", "inputs", *_SUMMARY], rows)


def _by_input(largest):
    rows = [[name, *_summary(group)] for (name,), group in _grouped(largest, "input").items()]
    return _table(["input", *_SUMMARY], rows)


def _growth(records):
    """For each operation, the factor in time for ten times the entries, up to the largest input."""
    factors, most = defaultdict(list), max(r["size"] for r in records)
    for (operation, _), group in _grouped(records, "operation", "input").items():
        if len(group) > 1:
            small, large = sorted(group, key=lambda r: r["entries"])[-2:]
            decades = math.log10(large["entries"] / small["entries"])
            if large["size"] == most and decades:
                factors[operation].append((large["seconds"] / small["seconds"]) ** (1 / decades))
    return factors


def _passes(record):
    """The time in units of reading the array once, at the bandwidth measured."""
    return record["seconds"] * (record["bandwidth"] or math.nan) / record["nbytes"]


def _by_operation(largest, growth):
    rows = []
    for (operation,), group in _grouped(largest, "operation").items():
        winners = [min(r["peers"], key=r["peers"].get) for r in group]
        worst = min(group, key=_to_scipy)
        rows.append(
            [
                f"`{operation}`",
                *_summary(group)[:3],
                max(winners, key=winners.count),
                f"{_to_scipy(worst):.2f} ({worst['input']})",
                sum(map(_is_clear_loss, group)),
                median(map(_passes, group)),
                max(growth.get(operation, [math.nan])),
                round(max(0, *[r["megabytes"] - r["result"] / 2**20 for r in group])),
            ]
        )
    more = [
        "mostly",
        "worst to SciPy",
        "clear losses",
        "passes",
        "worst growth",
        "most MB beyond the result",
    ]
    return _table(["operation", *_SUMMARY[:3], *more], sorted(rows, key=lambda row: row[2]))


def report(records):
    """Of a measurement that was made twice, the later one counts."""
    repeats = _grouped(records, "operation", "input", "size", "workers")
    records = [group[-1] for group in repeats.values()]
    threads = [r for r in records if not r["workers"]] or records
    _, largest = max(_grouped(threads, "size").items())
    speeds = [r["bandwidth"] / 1e9 for r in largest if r["bandwidth"]]
    bandwidth = [f"Memory reads at {min(speeds):.0f} to {max(speeds):.0f} GB/s."] if speeds else []
    tables = [_by_size(records), _by_input(largest), _by_operation(largest, _growth(threads))]
    return "\n\n".join([*tables, *bandwidth])


if __name__ == "__main__":
    lines = [line for name in sys.argv[1:] for line in Path(name).read_text().splitlines()]
    print(report(list(map(json.loads, lines))))
