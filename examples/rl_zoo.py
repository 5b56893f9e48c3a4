"""The RL Zoo's own training script with our classes: `python rl_zoo.py --algo ppo --env Swimmer-v4 ...`.

The Zoo's files give most tasks a γ, which would fix the discount. Here only `VecNormalize` still gets that one.
"""

from rl_zoo3.train import train
from rl_zoo3.utils import ALGOS

from taylorpg.sb3 import TaylorPPO, TaylorRecurrentPPO, TaylorTRPO


def without_discount(kind):
    class Automatic(kind):
        def __init__(self, *args, gamma=None, gae_lambda=None, **kwargs):
            super().__init__(*args, **kwargs)

    return Automatic


if __name__ == "__main__":
    for name, kind in {"ppo": TaylorPPO, "trpo": TaylorTRPO, "ppo_lstm": TaylorRecurrentPPO}.items():
        ALGOS[name] = without_discount(kind)
    train()
