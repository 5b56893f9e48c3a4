import csv
from pathlib import Path

import numpy as np
import pytest
from driving import ROOT, cli_json


def numbers(folder, name, column, **match):
    with Path(folder, f"{name}.csv").open() as file:
        return np.array([float(row[column]) for row in csv.DictReader(file) if match.items() <= row.items()])


def test_theory_draws_each_figure_from_numbers_that_match_closed_forms_and_the_docs():
    names = cli_json("theory", "--out=here")["figures"]
    assert {path.name for path in Path("here").iterdir()} == {
        f"{n}.{kind}" for n in names for kind in ("png", "svg", "csv")
    }

    gamma = numbers("here", "no-gradient", "gamma")
    np.testing.assert_allclose(numbers("here", "no-gradient", "common"), (1 - gamma) / 16, atol=1e-9)
    np.testing.assert_allclose(numbers("here", "no-gradient", "discounted"), 0, atol=1e-9)
    chance = 1 / (1 + np.exp(-numbers("here", "standstill", "theta")))
    np.testing.assert_allclose(numbers("here", "standstill", "discounted"), 2 * chance * (1 - chance) / 1.9)
    np.testing.assert_allclose(numbers("here", "standstill", "common"), 0, atol=1e-12)
    # Σ_t γᵗ t q (1 − q)ᵗ peaks at q = (1 − γ) / (2 − γ).
    assert numbers("here", "policies", "chance_of_taking", update="discounted") == pytest.approx(0.3 / 1.3)
    error = numbers("here", "error", "relative_error", estimate="exact")
    np.testing.assert_allclose(error[1:] / error[:-1], 0.75, atol=0.01)

    for name, column in (("error", "relative_error"), ("noise", "mean_best_order"), ("gradients", "total_error")):
        np.testing.assert_allclose(
            numbers("here", name, column), numbers(ROOT / "docs/theory", name, column), rtol=0.05
        )
