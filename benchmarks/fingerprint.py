"""A hash of what a few short runs learn. A change that is only to the code's shape must leave every line as it is.

The hashes depend on the processor, so compare two checkouts on one machine.
"""

import hashlib

import taylorpg

RUNS = {
    "a Box, with reuse": ("Pendulum-v1", {"steps": 50_000}),
    "episodes that fail": ("Hopper-v5", {"steps": 50_000}),
    "long episodes": ("taylorpg.suite:Battery-v0", {"steps": 50_000}),
    "masks": ("Taxi-v4", {"steps": 8_000}),
    "memory": ("CartPole-v1", {"steps": 8_000, "recurrent": True}),
    "TRPO": ("CartPole-v1", {"steps": 6_000, "rollout": 64, "algo": "trpo"}),
    "order 1": ("Pendulum-v1", {"steps": 6_000, "rollout": 64, "order": 1}),
    "classic": ("CartPole-v1", {"steps": 8_000, "gamma": 0.99, "learner": "classic"}),
}

if __name__ == "__main__":
    for name, (env, settings) in RUNS.items():
        parameters = taylorpg.train(env, workers=1, progress=False, **settings).policy.parameters
        digest = hashlib.sha256(b"".join(array.tobytes() for _, array in sorted(parameters.items())))
        print(f"{digest.hexdigest()[:16]}  {name}", flush=True)
