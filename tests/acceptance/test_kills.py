import random
import time

import pytest
from driving import cli_json, outcome, start, wait_for

from taylorpg.storage.run import RunFolder

pytestmark = pytest.mark.acceptance

# Long enough that a fast machine is still training at the last kill.
STEPS = 409_600
TRAIN = ["train", "Hopper-v5", f"--steps={STEPS}", "--rollout=128", "--epochs=2"]


def test_twenty_kills_at_random_moments_change_nothing():
    cli_json(*TRAIN, "--workers=1", "--out=whole")
    rng, run, mid_write = random.Random(0), RunFolder("run"), 0

    def logged():
        return run.metrics.path.stat().st_mtime_ns if run.metrics.path.exists() else 0

    for kill in range(20):
        began, workers = time.time(), f"--workers={rng.choice([2, 3])}"
        process = start("resume", "run", workers) if kill else start(*TRAIN, workers, "--out=run")
        wait_for(run.settings_file.exists)
        if kill % 4 == 0:
            # Before the first checkpoint, and later while starting up or re-simulating.
            time.sleep(rng.uniform(0, 3))
        elif kill % 4 == 2:
            wait_for(lambda began=began: run.checkpoints.exists() and logged() > (began + 2) * 1e9)
            time.sleep(rng.uniform(0, 1))
        else:
            pattern = rng.choice([".agent.safetensors.partial", "checkpoints/.*.partial"])
            for leftover in run.path.glob(pattern):
                leftover.unlink()
            while process.poll() is None and not any(run.path.glob(pattern)):
                pass
        process.kill()
        process.communicate()
        assert process.returncode == -9, "the run ended before its last kill"
        mid_write += kill % 2 and any(run.path.glob(pattern))
    print(f"{mid_write} kills came in mid-write")
    assert mid_write >= 3
    assert 0 < cli_json("resume", "run")["resumed_from"] < STEPS
    assert outcome("run") == outcome("whole")


def test_sac_killed_at_random_moments_ends_as_if_never_stopped():
    command = ["train", "Pendulum-v1", "--algo=sac", "--steps=9600", "--gradient-steps=1", "--hidden=32", "--workers=1"]
    cli_json(*command, "--out=whole")
    rng, run = random.Random(0), RunFolder("run")
    for kill, update in enumerate(sorted(rng.sample(range(1, 80), 4))):
        process = start("resume", "run") if kill else start(*command, "--out=run")
        wait_for(lambda update=update: any(row["update"] > update for row in run.metrics.rows()))
        time.sleep(rng.uniform(0, 0.1))
        process.kill()
        process.communicate()
        assert process.returncode == -9, "the run ended before its last kill"
    assert 0 < cli_json("resume", "run")["resumed_from"] < 9600
    assert outcome("run") == outcome("whole")
