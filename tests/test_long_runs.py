"""The defaults that follow a large budget."""

import pytest
from driving import outcome

import taylorpg
from taylorpg.settings import Settings

NAMES = ("envs", "rollout", "minibatch", "epochs", "learning_rate")
USUAL = (8, 512, 128, 10, 6e-4)


def sizes(settings):
    return tuple(settings.to_mapping()[name] for name in NAMES)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, (16, 256, 256, 5, 1e-3)),
        ({"steps": 500_000, "gamma": 0.99}, (16, 256, 256, 5, 1e-3)),
        ({"steps": 499_999}, USUAL),
        ({"learner": "classic"}, USUAL),
        ({"algo": "trpo"}, USUAL),
        ({"recurrent": True}, (8, 512, 512, 10, 6e-4)),
        ({"envs": 8, "epochs": 10, "minibatch": 128, "learning_rate": 6e-4}, USUAL),
        ({"envs": 1}, (1, 512, 256, 5, 1e-3)),
        ({"rollout": 4}, (8, 4, 32, 5, 1e-3)),
    ],
)
def test_a_long_run_does_less_work_unless_told_otherwise(given, expected):
    assert sizes(Settings.from_mapping(given)) == expected


def test_a_short_run_that_is_made_long_keeps_its_sizes():
    short = Settings.from_mapping({"steps": 400_000})
    assert sizes(short.changed(steps=2_000_000)) == sizes(short) == USUAL


def test_a_long_run_does_not_depend_on_its_workers():
    for workers in (1, 2):
        taylorpg.train("tasks:Walk-v0", workers=workers, out=f"{workers}", callback=lambda p: p.steps < 8192)
    assert outcome("1") == outcome("2")
