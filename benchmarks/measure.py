"""One contender's process: it loads the inputs, checks each answer, and then times it."""

import contextlib
import gc
import importlib
import json
import statistics
import sys
import time
from itertools import groupby
from pathlib import Path
from types import SimpleNamespace

import inputs
import numpy as np
import scipy.sparse as sp
from jobs import JOBS

REFERENCE = "ours"
_SECONDS_PER_JOB = 1.5


def _megabytes(field):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def peak_of(call, collect=True):
    """The call's result, and how far it raised the process's resident memory, in MB (Linux)."""
    if collect:
        gc.collect()
    if sys.platform != "linux":
        return call(), float("nan")
    Path("/proc/self/clear_refs").write_text("5")
    before = _megabytes("VmRSS")
    return call(), _megabytes("VmHWM") - before


def median_seconds(call, budget=_SECONDS_PER_JOB, least=3):
    """Each result is dropped before the next run starts, and that is not timed."""
    times = []
    while len(times) < least or (sum(times) < budget and len(times) < 41):
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
        del result
        if times[-1] > 4 * budget:
            break
    return statistics.median(times)


def _without_zeros(matrix):
    matrix = matrix if matrix.format in ("csr", "csc") else matrix.tocsr()
    if matrix.has_canonical_format and matrix.data.all():
        return matrix
    matrix = matrix.copy()
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def same_answer(answer, expected):
    """Position by position. The tolerance allows for peers that add float32 in float32."""
    if sp.issparse(answer) != sp.issparse(expected):
        answer, expected = (x.toarray() if sp.issparse(x) else x for x in (answer, expected))
    if sp.issparse(answer):
        answer = _without_zeros(answer)
        expected = _without_zeros(expected.asformat(answer.format))
        return (
            answer.shape == expected.shape
            and np.array_equal(answer.indptr, expected.indptr)
            and np.array_equal(answer.indices, expected.indices)
            and same_answer(answer.data, expected.data)
        )
    answer, expected = np.squeeze(np.asarray(answer)), np.squeeze(np.asarray(expected))
    if answer.shape != expected.shape or np.array_equal(answer, expected):
        return answer.shape == expected.shape
    # In runs, which stay in cache.
    runs = [np.array_split(x.reshape(-1), x.size // 2**16 + 1) for x in (answer, expected)]
    floor = 1e-6 * max(abs(run * 1.0).max(initial=0, where=np.isfinite(run)) for run in runs[1])
    return all(np.allclose(a * 1.0, b * 1.0, 5e-3, floor, True) for a, b in zip(*runs))


def run(name, folder, keys, workers):
    contender = importlib.import_module(f"peers.{name}")
    jobs = [job for job in JOBS if job.key in keys and hasattr(contender, job.function)]
    cluster = contender.cluster(workers) if workers else contextlib.nullcontext()
    with cluster:
        for data, group in groupby(sorted(jobs, key=lambda job: job.data), lambda job: job.data):
            arrays = inputs.load(folder / data)
            given = SimpleNamespace(
                folder=folder / data, **{k: contender.prepare(x) for k, x in arrays.items()}
            )
            del arrays
            for job in group:
                print(json.dumps(_run_job(name, contender, job, given, folder)), flush=True)


def _run_job(name, contender, job, given, folder):
    def call():
        return getattr(contender, job.function)(given)

    result, kept = call(), folder / "answers" / job.key
    answers = map(contender.answer, result if isinstance(result, tuple) else [result])
    answers = {
        str(i): inputs.read_back(x) if isinstance(x, Path) else x for i, x in enumerate(answers)
    }
    if not kept.exists():
        inputs.save(answers, kept)
    expected = inputs.load(kept)
    if not all(same_answer(answers[i], expected[i]) for i in expected):
        return {"job": job.key, "contender": name, "differs": True}
    del result, answers, expected
    start, peak = time.perf_counter(), peak_of(call)[1]
    seconds = time.perf_counter() - start
    seconds = seconds if seconds > 8 * _SECONDS_PER_JOB else median_seconds(call)
    return {"job": job.key, "contender": name, "seconds": seconds, "megabytes": peak}


if __name__ == "__main__":
    run(sys.argv[1], Path(sys.argv[2]), sys.argv[4:], int(sys.argv[3]))
