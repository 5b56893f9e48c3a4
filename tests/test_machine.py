"""The machine and the user's own settings of JAX and NumPy are judged rightly."""

import importlib.metadata
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from driving import outcome, python, train
from packaging.requirements import Requirement


def test_the_optax_release_that_crashes_is_excluded():
    (optax,) = (r for r in map(Requirement, importlib.metadata.requires("taylorpg")) if r.name == "optax")
    assert "0.2.7" not in optax.specifier


@pytest.mark.parametrize(
    "option",
    [
        lambda: jax.enable_x64(True),
        lambda: jax.numpy_rank_promotion("raise"),
        lambda: jax.numpy_dtype_promotion("strict"),
        lambda: np.errstate(all="raise"),
    ],
)
def test_a_programs_own_options_change_nothing(option):
    train("CartPole-v1", out="plain")
    with option():
        train("CartPole-v1", out="other")
    assert outcome("plain") == outcome("other")


def test_a_gpu_is_not_taken_whole():
    code = "import os; os.environ.pop('XLA_PYTHON_CLIENT_PREALLOCATE', None); import taylorpg.learners.on_policy.ppo"
    assert python("-c", f"{code}; print(os.environ['XLA_PYTHON_CLIENT_PREALLOCATE'])").stdout.strip() == "false"


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/job/step", {"job/memory.max": "1000", "job/cpu.max": "50000 100000", "job/step/memory.max": "max"}),
        (
            "4:memory:/job/step\n3:cpu,cpuacct:/job",
            {
                "memory/job/memory.limit_in_bytes": "1000",
                "memory/job/step/memory.limit_in_bytes": "9223372036854771712",
                "cpu,cpuacct/cpu.cfs_quota_us": "-1",
                "cpu,cpuacct/cpu.cfs_period_us": "100000",
                "cpu,cpuacct/job/cpu.cfs_quota_us": "100000",
                "cpu,cpuacct/job/cpu.cfs_period_us": "100000",
            },
        ),
    ],
    ids=["version 2", "version 1"],
)
def test_the_limits_of_enclosing_control_groups_count(membership, files, monkeypatch):
    from taylorpg.system import limits

    for name, text in (files | {"membership": membership}).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    monkeypatch.setattr(limits, "MEMBERSHIP", Path("membership"))
    monkeypatch.setattr(limits, "CGROUPS", Path())
    assert (limits.usable_memory(), limits.usable_cores()) == (1000, 1)


def test_training_keeps_its_compiled_code_in_the_users_cache():
    code = """
import os
os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)
os.environ["XDG_CACHE_HOME"] = os.path.abspath("cache")
import taylorpg
taylorpg.train("CartPole-v1", steps=8, envs=1, rollout=8, workers=1)
"""
    python("-c", code)
    assert list(Path("cache/taylorpg").glob("*/jit_fit_critic*"))


def test_entries_that_a_failed_write_left_in_the_cache_are_replaced():
    code = """
import os
os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)
os.environ["XDG_CACHE_HOME"] = os.path.abspath("cache")
from taylorpg.system.cache import keep_compiled_code
keep_compiled_code()
import jax
for function in (jax.lax.sin, jax.lax.cos, jax.lax.exp):
    jax.jit(function)(1.0)
"""
    python("-c", code)
    cut, untimed, sound = sorted(Path("cache/taylorpg").glob("*/*-cache"))
    cut.write_bytes(cut.read_bytes()[:100])
    untimed.with_name(untimed.name.replace("-cache", "-atime")).unlink()
    written = sound.stat().st_mtime_ns
    assert "compilation cache" not in python("-c", code).stderr
    assert (cut.stat().st_size > 100, untimed.exists(), sound.stat().st_mtime_ns) == (True, True, written)


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces these limits.")
@pytest.mark.parametrize("limit", ["RLIMIT_AS", "RLIMIT_DATA"])
def test_a_run_too_large_for_a_ulimit_is_refused_at_once(limit):
    code = f"""
import resource
import taylorpg
resource.setrlimit(resource.{limit}, (3 * 10**9, 3 * 10**9))
try:
    taylorpg.train("CartPole-v1", hidden=[6000, 6000], steps=8, envs=1, rollout=8, workers=1)
except taylorpg.SettingError as error:
    print(error)
"""
    assert "GB of memory, and the limit set by `ulimit" in python("-c", code).stdout
