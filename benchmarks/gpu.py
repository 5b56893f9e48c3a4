"""Training on a GPU: each case's speed and final return, and whether a run that is stopped resumes exactly."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import taylorpg
import taylorpg.compiling  # Before JAX starts, so that this process leaves memory on the GPU for the others.

CASES = (
    "gymnax/Pendulum-v1 --steps 4000000 --envs 4096 --rollout 32 --minibatch 4096",
    "HalfCheetah-v5 --steps 100000",
    "Pendulum-v1 --algo sac --steps 10000",
)
STOPPED_AFTER_UPDATES = 20


def start(case, out):
    command = [sys.executable, "-m", "taylorpg", "train", *case.split(), "--out", out]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL)


def row(case, folder):
    whole, stopped, began = folder / "whole", folder / "stopped", time.perf_counter()
    if start(case, whole).wait():
        sys.exit(f"{case} failed.")
    seconds, process, metrics = time.perf_counter() - began, start(case, stopped), stopped / "metrics.csv"
    while not metrics.exists() or metrics.read_text().count("\n") <= STOPPED_AFTER_UPDATES:
        time.sleep(0.05)
    process.terminate()
    process.wait()
    first, second = (taylorpg.resume(run, progress=False) for run in (whole, stopped))
    is_same = all(np.array_equal(x, second.policy.parameters[name]) for name, x in first.policy.parameters.items())
    summary, resumed = first.summary, f"{'yes' if is_same else 'no'}, from step {second.summary.resumed_from:,}"
    return f"| `{case}` | {summary.steps / seconds:,.0f} | {summary.final_return:,.0f} | {resumed} |"


if __name__ == "__main__":
    import jax

    print(f"{jax.devices()[0].device_kind}, JAX {jax.__version__}")
    print("| `taylorpg train …` | Steps/s | Final return | Resumes exactly |\n|---|--:|--:|---|")
    for case in sys.argv[1:] or CASES:
        with tempfile.TemporaryDirectory() as folder:
            print(row(case, Path(folder)), flush=True)
