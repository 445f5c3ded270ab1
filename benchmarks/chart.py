"""Draw the ratios in the JSON files of ``run.py``: python benchmarks/chart.py OUT.svg FILE..."""

import json
import sys
from pathlib import Path

import matplotlib as mpl
from jobs import JOBS
from matplotlib.figure import Figure
from measure import REFERENCE

records = [r for name in sys.argv[2:] for r in json.loads(Path(name).read_text()) if "seconds" in r]
ratios = {}
for job in JOBS:
    times = {r["contender"]: r["seconds"] for r in records if r["job"] == job.key}
    if len(times) > 1:
        ours = times.pop(REFERENCE)
        ratios[f"{job.title.replace('`', '')} ({job.data})"] = min(times.values()) / ours

mpl.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "dsparse", "font.size": 9})
figure = Figure(figsize=(8.5, 0.8 + 0.21 * len(ratios)), layout="constrained")
axes = figure.subplots()
colours = ["#2b6a99" if ratio >= 1 else "#c4552d" for ratio in ratios.values()]
bars = axes.barh(list(ratios), [ratio - 1 for ratio in ratios.values()], left=1, color=colours)
axes.bar_label(bars, [f"{ratio:.1f}" for ratio in ratios.values()], padding=3)
axes.set(xscale="log", xlim=(0.2, 100), ylim=(len(ratios) - 0.4, -0.6))
axes.set_xticks(ticks := [0.25, 0.5, 1, 2, 4, 8, 16, 32, 64], [f"{tick:g}" for tick in ticks])
axes.set_xlabel("times faster than the fastest peer")
axes.minorticks_off()
axes.axvline(1, color="black", linewidth=0.8)
figure.savefig(sys.argv[1], metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
