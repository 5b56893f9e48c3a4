import runpy

import jax
import jax.numpy as jnp
import numpy as np
import oracles
import pytest
import torch
from driving import ROOT

from taylorpg import Expansion, advantages
from taylorpg.estimators import window_advantages

EXPANSION = Expansion(0.9, 0.99, 2)
KINDS = {
    "numpy float32": (lambda x: x.astype(np.float32), 1e-5),
    "jax float32": (lambda x: jnp.asarray(x, jnp.float32), 1e-5),
    "jax bfloat16": (lambda x: jnp.asarray(x, jnp.bfloat16), 5e-2),
    "torch float32": (lambda x: torch.tensor(x, dtype=torch.float32), 1e-5),
    "torch float64": (lambda x: torch.tensor(x, dtype=torch.float64), 1e-12),
    "torch float16": (lambda x: torch.tensor(x, dtype=torch.float16), 1e-2),
}


def assert_like(actual, model, expected, tolerance):
    assert (type(actual), actual.dtype, actual.device) == (type(model), model.dtype, model.device)
    np.testing.assert_allclose(actual.tolist(), expected, atol=tolerance)


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_array_comes_back_as_it_went_in(kind):
    convert, tolerance = KINDS[kind]
    for estimator, expansion, heads in ((advantages, EXPANSION, 3), (window_advantages, Expansion(0.9, 0.99, 1), 1)):
        steps = oracles.random_steps(0, 9, 2, heads)
        converted = {name: convert(array) for name, array in steps.items()}
        for actual, expected in zip(estimator(expansion, **converted), estimator(expansion, **steps), strict=True):
            assert_like(actual, converted["values"], expected, tolerance)
    t = np.array([[0, 7], [30, 200]])
    assert_like(EXPANSION.weights(convert(t)), convert(t), EXPANSION.weights(t), tolerance)


def test_numpy_rewards_and_flags_follow_the_critics_tensors_to_their_device():
    steps = oracles.random_steps(0, 4, 2, 3)
    for name in ("values", "next_values"):
        steps[name] = torch.empty(4, 2, 3, device="meta")
    targets = advantages(EXPANSION, **steps).targets
    assert (targets.device.type, targets.dtype) == ("meta", torch.float32)


def test_whole_steps_give_the_librarys_own_floats():
    assert EXPANSION.weights(torch.arange(3)).dtype == torch.float32
    assert EXPANSION.weights(jnp.arange(3)).dtype == jnp.float32


def test_jit_and_vmap():
    steps = oracles.random_steps(0, 9, 4, 3)
    mapped = jax.jit(jax.vmap(lambda one, lam: advantages(EXPANSION, lam, **one), in_axes=(1, None), out_axes=1))
    np.testing.assert_allclose(mapped(steps, 0.8).advantages, advantages(EXPANSION, 0.8, **steps).advantages, atol=1e-5)
    t, long = np.array([[0, 5], [90_000, 100_000]]), Expansion(0.99, 1, 1000)
    np.testing.assert_allclose(jax.jit(jax.vmap(long.weights))(t), long.weights(t), rtol=1e-6)


def test_the_compiled_program_does_not_grow_with_time():
    def size(length):
        return len(
            jax.make_jaxpr(lambda steps: advantages(EXPANSION, **steps))(oracles.random_steps(0, length, 2, 3)).eqns
        )

    assert size(5) == size(5000)


def test_no_gradient_flows_through_the_results():
    steps = oracles.random_steps(0, 5, 2, 3)

    def results(values):
        return advantages(EXPANSION, **steps | {"values": values, "next_values": 2 * values})

    assert not any(part.requires_grad for part in results(torch.tensor(steps["values"], requires_grad=True)))
    assert not jax.grad(lambda values: sum(part.sum() for part in results(values)))(jnp.asarray(steps["values"])).any()


def test_the_pytorch_example_learns(capsys):
    runpy.run_path(str(ROOT / "examples/pytorch_loop.py"))
    # Random play scores about 22.
    assert int(capsys.readouterr().out.split()[-1]) > 100
