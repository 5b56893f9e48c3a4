"""taylorpg at its defaults against its peers: `speed.py [--rounds N] [CASE ...]`."""

import argparse
import tempfile
from functools import partial
from pathlib import Path

from peers import CNN, MLP, RECURRENT, SAC_WARMUP
from timing import HEADER, measure, side_by_side

STEPS, SAC_STEPS, CHEETAH = 1_000_000, 20_000, "HalfCheetah-v5"
PLAIN = {"gamma": 0.99, "order": 0, "lam": 0.95, "learning_rate": 3e-4, "learner": "classic"}
STUDY = "tasks = ['CartPole-v1']\nmethods = ['auto']\nsteps = 8192"
UNTIL_SOLVED = """
import json, numpy, taylorpg
returns = []
def goes_on(progress):
    returns.extend([progress.metrics["mean_return"]] * int(progress.metrics["episodes"]))
    return len(returns) < 32 or bool(numpy.mean(returns[-32:]) < {solved})
taylorpg.train({task!r}, seed={seed}, progress=False, callback=goes_on)
print(json.dumps(dict(final_return=numpy.mean(returns[-32:]))))
"""


def ours(task, **settings):
    with tempfile.TemporaryDirectory() as out:
        flags = [f"--{name.replace('_', '-')}" + f"={value}" * (value is not True) for name, value in settings.items()]
        return measure(["-m", "taylorpg", "train", task, *flags, "--out", out, "--json"], 2, Path(out, "metrics.csv"))


def peer(*arguments, cores=2):
    return lambda seed: measure([Path(__file__).with_name("peers.py"), seed, *arguments], cores)


def study(seed):
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "study.toml")).write_text(f"{STUDY}\nseeds = {[100 * seed + run for run in range(100)]}")
        return measure(["-m", "taylorpg", "study", file, "--out", Path(folder, "out"), "--json"], 2)


def dense(task):
    return {"taylorpg": partial(ours, task), "SB3": peer("sb3", task, "Mlp"), "sbx": peer("sbx", task, "Mlp")}


def compiled(name):
    return {"taylorpg": partial(ours, f"gymnax/{name}"), "rejax": peer("rejax", name, STEPS)}


def until(name, solved):
    def own(seed):
        return measure(["-c", UNTIL_SOLVED.format(task=f"gymnax/{name}", seed=seed, solved=solved)], 2)

    return {"taylorpg": own, "rejax": peer("rejax", name, STEPS, solved)}


ONE_LEARNER = {"algo": "sac", "gamma": 0.99, "gradient_steps": 1, "warmup": SAC_WARMUP, "steps": SAC_STEPS}
CASES = {
    "HalfCheetah": dense(CHEETAH) | {"bare MuJoCo, one core": peer("bare", CHEETAH, cores=1)},
    "CartPole": dense("CartPole-v1"),
    "gymnax-CartPole": compiled("CartPole-v1"),
    "gymnax-Pendulum": compiled("Pendulum-v1"),
    "solve-CartPole": until("CartPole-v1", 475),
    "solve-Pendulum": until("Pendulum-v1", -200),
    "SAC": {"taylorpg": partial(ours, CHEETAH, **ONE_LEARNER), "sbx": peer("sbx-sac", CHEETAH, SAC_STEPS)},
    "RLtools": {"taylorpg": partial(ours, CHEETAH, **ONE_LEARNER), "RLtools": peer("rltools", CHEETAH, SAC_STEPS)},
    "classic": dense(CHEETAH) | {"taylorpg": partial(ours, CHEETAH, **PLAIN | MLP)},
    "images": {
        "taylorpg": partial(ours, "peers:Frames-v0", steps=20_480, **PLAIN | CNN),
        "SB3": peer("sb3", "Frames-v0", "Cnn", 20_480),
    },
    "memory": {
        "taylorpg": partial(ours, "CartPole-v1", steps=40_960, recurrent=True, **PLAIN | RECURRENT),
        "SB3": peer("sb3", "CartPole-v1", "MlpLstm", 40_960),
    },
    "study": {"taylorpg": study},
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print(HEADER)
    for case in options.cases:
        side_by_side(case, CASES[case], options.rounds)
