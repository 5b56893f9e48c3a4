"""taylorpg against its peers: `speed.py [--old CHECKOUT] [--rounds N] [CASE ...]`. A round takes 20 minutes."""

import argparse
import tempfile
from functools import partial
from pathlib import Path

from peers import CNN, MLP, RECURRENT, REJAX
from timing import HEADER, measure, side_by_side

PLAIN = {"gamma": 0.99, "order": 0, "lam": 0.95, "learning_rate": 3e-4}
STUDY = "tasks = ['CartPole-v1']\nmethods = ['taylor']\nsteps = 8192"
NATIVE_VECTOR = """
import json, gymnasium, taylorpg
settings = {settings}
done = taylorpg.train(gymnasium.make_vec("CartPole-v1", settings["envs"]), progress=False, **settings).summary
print(json.dumps(dict(steps=done.steps, final_return=done.final_return)))
"""


def ours(task, cores=2, source=None, **settings):
    with tempfile.TemporaryDirectory() as out:
        flags = [f"--{name.replace('_', '-')}" + f"={value}" * (value is not True) for name, value in settings.items()]
        command = ["-m", "taylorpg", "train", task, *flags, "--out", out, "--json"]
        return measure(command, cores, Path(out, "metrics.csv"), source)


def equal(task, steps, sizes, **more):
    """At a peer's settings. Release 0.2.0 has only the classic learner, and no flag for it."""
    learner = {} if "source" in more else {"learner": "classic"}
    return partial(ours, task, steps=steps, **PLAIN | sizes | learner | more)


def native_vector(seed):
    """CartPole at the same settings, as the one array that Gymnasium also offers."""
    settings = PLAIN | MLP | {"learner": "classic", "steps": 1_000_000, "seed": seed}
    return measure(["-c", NATIVE_VECTOR.format(settings=settings)], 2)


def peer(*arguments, cores=2):
    return lambda seed: measure([Path(__file__).with_name("peers.py"), seed, *arguments], cores)


def study(seed, source=None):
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "study.toml")).write_text(f"{STUDY}\nseeds = {[100 * seed + run for run in range(100)]}")
        return measure(["-m", "taylorpg", "study", file, "--out", Path(folder, "out"), "--json"], 2, source=source)


def dense(task, old):
    entries = {"taylorpg": equal(task, 1_000_000, MLP), "0.2.0": equal(task, 1_000_000, MLP, source=old)}
    return entries | {"SB3": peer("sb3", task, "Mlp"), "sbx": peer("sbx", task, "Mlp")}


def compiled(name, steps):
    task = f"gymnax/{name}"
    entries = {"taylorpg": equal(task, steps, REJAX), "rejax": peer("rejax", name, steps)}
    return entries | {"taylorpg's defaults": partial(ours, task, steps=steps)}


def both(run, old):
    return {"taylorpg": run, "0.2.0": partial(run, source=old)}


def cases(old):
    cheetah = "HalfCheetah-v5"
    return {
        "HalfCheetah": dense(cheetah, old) | {"bare MuJoCo, one core": peer("bare", cheetah, cores=1)},
        "CartPole": dense("CartPole-v1", old) | {"taylorpg, native vector": native_vector},
        "gymnax-CartPole": compiled("CartPole-v1", 2_000_000),
        "gymnax-Pendulum": compiled("Pendulum-v1", 1_000_000),
        "images": {"taylorpg": equal("peers:Frames-v0", 20_480, CNN), "SB3": peer("sb3", "Frames-v0", "Cnn", 20_480)},
        "memory": {
            "taylorpg": equal("CartPole-v1", 40_960, RECURRENT, recurrent=True),
            "SB3": peer("sb3", "CartPole-v1", "MlpLstm", 40_960),
        },
        "defaults": both(partial(ours, cheetah, steps=500_000), old),
        "defaults-CartPole": both(partial(ours, "CartPole-v1", steps=500_000), old),
        "one-update": both(partial(ours, "CartPole-v1", steps=4096), old),
        "study": both(study, old),
        "long-run": {f"{steps:,} steps": partial(ours, "CartPole-v1", steps=steps) for steps in (300_000, 3_000_000)},
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(cases(None)), metavar="CASE", help=", ".join(cases(None)))
    parser.add_argument("--old", type=Path, help="a checkout of release 0.2.0, to time that too; it needs loky")
    parser.add_argument("--rounds", type=int, default=2)
    options = parser.parse_args()
    print(HEADER)
    for case in options.cases:
        entries = cases(options.old and options.old / "src")[case]
        side_by_side(
            case, {name: run for name, run in entries.items() if options.old or name != "0.2.0"}, options.rounds
        )
