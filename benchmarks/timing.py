"""Timing whole commands in turn, on two cores of an idle Linux machine."""

import contextlib
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median

import psutil

CORES = sorted(os.sched_getaffinity(0))[:2]
HEADER = "| Case | Trainer | Speed | Ours ÷ this | Start-up (s) | Peak MB | Return |\n|---|---|--:|--:|--:|--:|--:|"


def measure(arguments, cores, marker=None):
    """Run Python to its end. Memory is the peak of the proportional set size, summed over its processes."""
    start, peak, marked = time.time(), 0, None
    with tempfile.TemporaryFile() as errors:
        pin = partial(os.sched_setaffinity, 0, CORES[:cores])
        process = psutil.Popen(
            [sys.executable, *map(str, arguments)],
            stdout=subprocess.PIPE,
            stderr=errors,
            preexec_fn=pin,
            env=os.environ | {"PYTHONPATH": os.pathsep.join([str(Path(__file__).parent), *sys.path])},
        )
        for tick in itertools.count():
            if process.poll() is not None:
                break
            if marker and not marked and marker.exists() and marker.stat().st_size:
                marked = time.time()
            if tick % 20 == 19:
                with contextlib.suppress(psutil.Error):
                    peak = max(
                        peak, sum(p.memory_full_info().pss for p in (process, *process.children(recursive=True)))
                    )
            time.sleep(0.025)
        errors.seek(0)
        if process.returncode:
            sys.exit(errors.read().decode())
    seconds, result = time.time() - start, json.loads(process.stdout.read().splitlines()[-1])
    first_update = result.get("first_update", marked)
    rate = result["rate"] if "rate" in result else result.get("steps", 1) / seconds
    return {
        "rate": rate,
        "startup": first_update and first_update - start,
        "memory": peak,
        "return": result.get("final_return"),
    }


def side_by_side(case, entries, rounds):
    """Print a row for each entry. Each round has its own seed, and a ratio is taken within its round."""
    timings = {name: [] for name in entries}
    for turn in range(rounds):
        for name in list(entries)[:: -1 if turn % 2 else 1]:
            timings[name].append(entries[name](seed=turn))
    reference = next(iter(timings.values()))
    for name, own in timings.items():
        ratios = sorted(base["rate"] / timing["rate"] for timing, base in zip(own, reference, strict=True))
        ratio = f"{median(ratios):.2f}" + f" ({ratios[0]:.2f} to {ratios[-1]:.2f})" * (rounds > 1)
        rate, startup, memory, score = (median(timing[key] or 0 for timing in own) for key in own[0])
        cells = [
            f"{rate:,.0f} steps/s" if rate > 1 else f"{1 / rate:.1f} s",
            ratio * (own is not reference),
            f"{startup:.1f}" * bool(startup),
            f"{memory / 1e6:,.0f}" * bool(memory),
            f"{score:,.0f}" * bool(score),
        ]
        print(f"| {case} | {name} | {' | '.join(cells)} |", flush=True)
