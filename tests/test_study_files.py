from pathlib import Path

import pytest
from driving import ROOT, cli, cli_json

from taylorpg import Expansion
from taylorpg.study.presets import PRESETS

TOP = 'tasks = ["CartPole-v1"]\nseeds = [0]\n'


def planned(text, **options):
    Path("s.toml").write_text(text, **{"encoding": "utf-8"} | options)
    return cli_json("study", "s.toml", "--dry-run")["runs"]


def test_a_dry_run_lists_every_preset_and_writes_nothing():
    runs = {run["method"]: run for run in planned(f"{TOP}methods = {list(PRESETS)}")}
    assert list(runs) == list(PRESETS)
    assert (runs["plain"]["order"], runs["taylor"]["order"], runs["matched"]["order"]) == (0, 1, 0)
    assert (runs["auto"]["gamma"], runs["taylor"]["gamma"], runs["paper-ppo"]["learner"]) == ("auto", 0.99, "classic")
    assert 1 / (1 - runs["matched"]["gamma"]) == pytest.approx(Expansion(0.99, 1, 1).horizon)
    assert [path.name for path in Path().iterdir()] == ["s.toml"]


def test_grids_and_the_tasks_own_settings_multiply_out():
    text = """
        tasks = [
            "CartPole-v1",
            {env = "CartPole-v1", name = "short", steps = 7, env_kwargs = {max_episode_steps = 200}},
        ]
        seeds = 2
        steps = 1e4
        baseline = "ho\u0308her lam=1"
        [grid]
        lam = [0.9, 1]
        [methods.Plain.grid]
        gamma = [0.9, 0.99]
        [methods."höher"]
        order = 3
    """
    runs = planned(text, encoding="utf-8-sig", newline="\r\n")
    assert len(runs) == 2 * 6 * 2
    shown = [
        tuple(run[key] for key in ("task", "method", "seed", "steps", "order", "gamma", "gamma_prime", "lam"))
        for run in runs
    ]
    assert shown[0] == ("CartPole-v1", "Plain lam=0.9 gamma=0.9", 0, 10_000, 0, 0.9, 1, 0.9)
    assert shown[-1] == ("short", "höher lam=1", 1, 7, 3, 0.99, 0.995, 1)


@pytest.mark.parametrize("file", sorted((ROOT / "studies").glob("*.toml")), ids=lambda path: path.name)
def test_the_shipped_studies_are_valid(file):
    assert cli_json("study", file, "--dry-run")["runs"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TOP, "it has no methods"),
        (TOP + 'methods = ["plian"]', "Did you mean 'plain'?"),
        (TOP + 'methods = ["plain", "plain"]', "listed twice"),
        (TOP + 'methods = ["plain"]\nstep = 5', "Did you mean 'steps'?"),
        (TOP + 'methods = ["plain"]\nseed = 5', "list seeds"),
        (TOP + 'methods = ["plain"]\nbaseline = "taylor"', "none of the methods"),
        (TOP + 'methods = ["plain"]\n[grid]\norder = [1, 2]', "both fixed and in a grid"),
        (TOP + 'methods = ["plain"]\n[grid]\nlam = 0.9', "lam must be a list"),
        (TOP + "[methods.a]\n[methods.b]\ngamma = 2", "In method 'b' on 'CartPole-v1': gamma must be"),
        (TOP + "[methods.a]\nbaseline = 'a'", "belongs at the top"),
        ('tasks = ["CartPole-v1", "Hoper-v5"]\nseeds = 1\nmethods = ["plain"]', "Did you mean 'Hopper-v5'?"),
        ('tasks = "CartPole-v1"\nseeds = 1\nmethods = ["plain"]', "tasks must be a list"),
        ('tasks = ["CartPole-v1"]\nseeds = [1, 1]\nmethods = ["plain"]', "seed is listed twice"),
        ('tasks = ["CartPole-v1"]\nseeds = 9999\nmethods = ["plain", "taylor"]', "the limit is 10,000"),
    ],
)
def test_a_faulty_file_is_refused_before_anything_runs(text, message):
    Path("s.toml").write_text(text)
    result = cli("study", "s.toml")
    assert result.exit_code == 1
    assert message in result.stderr
    assert not Path("runs").exists()


def test_a_folder_that_is_no_study_is_not_overwritten():
    Path("s.toml").write_text(TOP + 'methods = ["plain"]')
    Path("results.csv").write_text("mine")
    assert "Choose another --out" in cli("study", "s.toml", "--out=.").stderr
    assert Path("results.csv").read_text() == "mine"


def test_the_papers_presets_keep_its_lambda_unless_the_file_gives_one():
    methods = 'methods = ["plain", "paper-ppo"]\n'
    assert [run["lam"] for run in planned(TOP + methods)] == ["auto", 0.95]
    assert [run["lam"] for run in planned(TOP + methods + "lam = 0.5")] == [0.5, 0.5]
