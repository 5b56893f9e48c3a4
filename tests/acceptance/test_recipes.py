"""The recipes and Minari, with the real packages in a folder of their own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from test_docs import blocks

pytestmark = pytest.mark.acceptance

PACKAGES = ("optuna", "mlflow-skinny", "sqlalchemy", "alembic", "pandas", "wandb", "minari[create,hdf5]")
QUIET = {"MLFLOW_DISABLE_TELEMETRY": "true", "WANDB_ERROR_REPORTING": "false"}
MINARI = """
import gymnasium as gym, minari, pandas, taylorpg
from taylorpg.suite.everyday import Stockroom, base_stock

task = "taylorpg.suite:Stockroom-v0"
env = minari.DataCollector(gym.wrappers.TimeLimit(Stockroom(), 365))
for seed in range(3):
    observation, ended = env.reset(seed=seed)[0], False
    while not ended:
        observation, _, _, ended, _ = env.step(base_stock(observation).astype("f"))
env.create_dataset("stock/rule-v0")
frame = pandas.DataFrame(taylorpg.evaluate(base_stock, env=task, episodes=3, record=True).steps)
for source in ("minari:stock/rule-v0", frame):
    assert taylorpg.train(task, init_from=source, steps=256).summary.evaluation_return > -8500
"""
CHECKS = (
    "assert len(study.trials) == 3 and len(study.best_trial.intermediate_values) == 2",
    "assert mlflow.last_active_run().data.metrics['steps'] == 8192",
    "import glob; assert glob.glob('wandb/offline-run-*/*.wandb')",
)


def test_each_recipe_runs_and_a_minari_dataset_is_a_start():
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "--no-compile", "--target=extra", *PACKAGES], check=True
    )
    recipes = [f"{recipe}\n{check}" for recipe, check in zip(blocks("docs/recipes.md", "python"), CHECKS, strict=True)]
    environment = os.environ | QUIET | {"MINARI_DATASETS_PATH": str(Path("datasets").resolve())}
    for program in (*recipes, MINARI):
        last_on_the_path = f"import site; site.addsitedir({str(Path('extra').resolve())!r})\n"
        subprocess.run([sys.executable, "-c", last_on_the_path + program], check=True, env=environment)
