"""taylorpg against SB3, sbx and bare MuJoCo, on two cores of an idle Linux machine. About 25 minutes."""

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
from peers import ENVS, EPOCHS, MINIBATCH, ROLLOUT

STEPS = {"HalfCheetah-v5": 1_000_000, "Ant-v5": 300_000, "CartPole-v1": 1_000_000}
ROUNDS = 3
BENCHMARK_SETTINGS = {
    "envs": ENVS,
    "rollout": ROLLOUT,
    "minibatch": MINIBATCH,
    "epochs": EPOCHS,
    "gamma": 0.99,
    "lam": 0.95,
    "learning_rate": 3e-4,
}
CORES = sorted(os.sched_getaffinity(0))[:2]


def measure(arguments, cores, marker=None):
    """Run Python to its end. Memory is the peak of the proportional set size, summed over its processes."""
    start, peak, marked = time.time(), 0, None
    with tempfile.TemporaryFile() as errors:
        pin = partial(os.sched_setaffinity, 0, CORES[:cores])
        process = psutil.Popen(
            [sys.executable, *map(str, arguments)], stdout=subprocess.PIPE, stderr=errors, preexec_fn=pin
        )
        for tick in itertools.count():
            if process.poll() is not None:
                break
            if marker and not marked and marker.exists() and marker.stat().st_size:
                marked = time.time()
            if tick % 40 == 39:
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
    rate = result["rate"] if "rate" in result else result["steps"] / seconds
    return {"rate": rate, "startup": first_update and first_update - start, "memory": peak}


def ours(task, cores=2, base=BENCHMARK_SETTINGS, **settings):
    settings = {"steps": STEPS[task]} | base | settings
    with tempfile.TemporaryDirectory() as out:
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
        return measure(
            ["-m", "taylorpg", "train", task, *flags, "--out", out, "--json"], cores, Path(out, "metrics.csv")
        )


def peer(*arguments, cores=2):
    return measure([Path(__file__).with_name("peers.py"), *arguments], cores)


def contestants(task):
    """Each peer runs at whichever of its settings was fastest in a short trial."""
    entries = {"taylorpg, two cores": partial(ours, task)}
    for library in ("sb3", "sbx"):
        trials = itertools.product((1, 2), ("dummy", "subproc"))
        threads, vector = max(trials, key=lambda setting, library=library: peer(library, task, *setting, 3)["rate"])
        entries[f"{library} (threads {threads}, {vector})"] = partial(peer, library, task, threads, vector, 10)
    if task != "CartPole-v1":
        entries["bare MuJoCo, one core"] = partial(peer, "bare", task, cores=1)
    if task == "HalfCheetah-v5":
        entries["taylorpg, one core"] = partial(ours, task, cores=1)
        entries["taylorpg, 160 environments"] = partial(ours, task, envs=10 * ENVS)
    return entries


def print_row(task, name, timings, reference):
    ratios = sorted(base["rate"] / timing["rate"] for timing, base in zip(timings, reference, strict=False))
    startup = f"{median(t['startup'] for t in timings):.1f}" if timings[0]["startup"] else ""
    rate, memory = median(t["rate"] for t in timings), median(t["memory"] for t in timings) / 1e6
    ratio = "" if timings is reference else f"{median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})"
    print(f"| {task} | {name} | {rate:,.0f} | {ratio} | {startup} | {memory:,.0f} |", flush=True)


def main():
    print("| Task | Trainer | Steps/s | Two-core taylorpg ÷ this | Start-up (s) | Peak MB |\n|---|---|--:|--:|--:|--:|")
    for task in STEPS:
        entries = contestants(task)
        rounds = [{name: run() for name, run in entries.items()} for _ in range(ROUNDS)]
        timings = {name: [one[name] for one in rounds] for name in entries}
        if task == "HalfCheetah-v5":
            timings["taylorpg, 10M steps, once"] = [ours(task, steps=10 * STEPS[task])]
        for name in timings:
            print_row(task, name, timings[name], timings["taylorpg, two cores"])
    seconds = []
    for _ in range(5):
        start = time.perf_counter()
        subprocess.run([sys.executable, "-m", "taylorpg", "--help"], capture_output=True, check=True)
        seconds.append(time.perf_counter() - start)
    print(f"\ntaylorpg --help takes {median(seconds):.2f} s.")


if __name__ == "__main__":
    main()
