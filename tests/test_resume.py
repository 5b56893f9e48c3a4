import errno
import os
import signal
from pathlib import Path

import numpy as np
import pytest
from driving import SMALL_FLAGS, Rig, cli, outcome, parameters, start, train, wait_for
from tasks import Constant, Faulty, Walk

import taylorpg
from taylorpg import RunError, SettingError, TaskError
from taylorpg.collect import episodes
from taylorpg.collect.pool import Pool
from taylorpg.storage.run import RunFolder, locked
from taylorpg.training import record


def resume(run="run", **options):
    return taylorpg.resume(run, progress=False, **options)


def stop_at(update):
    return lambda progress: progress.metrics["update"] < update


def checkpoints(run="run"):
    return sorted(Path(run, "checkpoints").glob("[0-9]*"))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"gamma": 0.99},
        {"algo": "trpo", "weighting": "full"},
        {"time_limit": "observe"},
        {"env": "Hopper-v5"},
        pytest.param({"env": "Ant-v5"}, marks=pytest.mark.acceptance),
        {"env": "CartPole-v1"},
    ],
    ids=str,
)
def test_two_updates_and_two_more_equal_four(options):
    whole = train(out="whole", **options).summary
    train(out="run", callback=stop_at(2), **options)
    summary = resume().summary
    assert (summary.resumed_from, summary.restarted_episodes, summary.final_return) == (128, 0, whole.final_return)
    assert outcome("run") == outcome("whole")


@pytest.mark.parametrize(
    ("number", "after", "code"),
    [
        pytest.param(signal.SIGKILL, 0, -9, marks=pytest.mark.acceptance),
        (signal.SIGKILL, 6, -9),
        pytest.param(signal.SIGTERM, 6, 143, marks=pytest.mark.acceptance),
        (signal.SIGINT, 6, 130),
    ],
)
def test_a_signalled_run_resumes_to_the_same_result(number, after, code):
    train(out="whole", updates=40)
    run = RunFolder("run")
    process = start(
        "train", "tasks:Walk-v0", *SMALL_FLAGS, "--workers=2", "--steps=2560", "--out=run", "--env-kwargs=pause=0.0005"
    )
    wait_for(lambda: run.settings_file.exists() and len(list(run.metrics.rows())) >= after)
    process.send_signal(number)
    output, _ = process.communicate()
    assert process.returncode == code, output
    logged = len(list(run.metrics.rows()))
    resumed_from = resume(workers=1).summary.resumed_from
    assert outcome("run") == outcome("whole")
    assert (resumed_from > 0) == (after > 0)
    if number != signal.SIGKILL:
        assert "taylorpg resume run" in output
        assert "Traceback" not in output
        assert resumed_from >= (logged - 1) * 64


def test_checkpoints_come_every_tenth_and_by_the_clock(monkeypatch):
    def saved_at(run):
        seen = set()
        train(out=run, updates=25, callback=lambda _: seen.update(int(path.stem) // 64 for path in checkpoints(run)))
        return sorted(seen)

    assert saved_at("tenths") == list(range(2, 25, 2))
    assert [int(path.stem) // 64 for path in checkpoints("tenths")] == [24, 25]
    monkeypatch.setattr(record, "CHECKPOINT_SECONDS", 0)
    assert saved_at("clock") == list(range(1, 25))


def test_more_steps_extend_a_run_on_the_new_schedule():
    train(out="run", learner="classic")
    assert resume().summary.resumed_from == 256
    assert resume(steps=512).summary.steps == RunFolder("run").read_settings().run.steps == 512
    rates = [row["learning_rate"] / 6e-4 for row in RunFolder("run").metrics.rows()]
    assert rates == pytest.approx([1, 3 / 4, 2 / 4, 1 / 4, 4 / 8, 3 / 8, 2 / 8, 1 / 8])
    with pytest.raises(SettingError, match="already has 512 steps"):
        resume(steps=100)
    assert RunFolder("run").read_settings().run.steps == 512


def test_a_run_from_a_factory_needs_it_again():
    train(Walk, out="whole")
    train(Walk, out="run", callback=stop_at(2))
    assert "taylorpg.resume('run', env=factory)" in cli("resume", "run").output
    assert "taylorpg.evaluate('run', env=factory)" in cli("eval", "run").output
    with pytest.raises(RunError, match="spaces"):
        resume(env=Constant)
    resume(env=Walk)
    assert outcome("run") == outcome("whole")


def test_a_task_that_cannot_be_resimulated_starts_new_episodes_and_says_so(caplog):
    train(env_kwargs={"seeded": False}, out="run", callback=stop_at(2))
    summary = resume().summary
    assert (summary.steps, summary.restarted_episodes) == (256, 4)
    assert "could not be re-simulated" in caplog.text


def test_stored_actions_are_bounded(monkeypatch):
    monkeypatch.setattr(episodes, "MAX_RESIMULATED_STEPS", 40)
    rig, stored = Rig(Constant), []
    for _ in range(4):
        rig.update()
        stored.append(len(rig.pool.episodes.actions))
    assert stored == [16, 32, 0, 0]
    pool = Pool(rig.task, rig.settings.run)
    pool.start(rig.pool.episodes)
    assert pool.episodes.number.tolist() == [1] * pool.lost_episodes == [1] * 4


def test_two_writers_cannot_share_a_run():
    train(out="run", callback=stop_at(2))
    with locked(Path("run")):
        output, _ = start("resume", "run").communicate()
    assert "Another process is writing run" in output


def test_edited_settings_are_not_mixed_into_a_run():
    train(out="run", gamma=0.99, callback=stop_at(2))
    file = Path("run/settings.toml")
    file.write_text(file.read_text().replace("gamma = 0.99", "gamma = 0.5"))
    with pytest.raises(RunError, match=r"gamma = 0\.99"):
        resume()


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("reward", r"reward is nan on step \d+"),
        ("observation", r"observation is inf on step \d+"),
        ("raise", "ZeroDivisionError: the pump is dry"),
        ("shape", "shape"),
        ("exit", "Remove its call to exit"),
    ],
)
def test_a_failing_task_is_named_and_the_checkpoint_stays_good(fault, cause):
    train(Walk, out="whole")
    with pytest.raises(TaskError, match=cause):
        train(lambda: Faulty(fault, at=35), out="run")
    assert resume(env=Walk).summary.resumed_from == 128
    assert outcome("run") == outcome("whole")


def test_a_nan_reward_on_step_3_is_named_with_its_step():
    with pytest.raises(TaskError, match="reward is nan on step 3 "):
        train(lambda: Faulty("reward", at=3))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_loss_that_is_not_finite_is_never_saved():
    with pytest.raises(RunError, match="loss is not finite in update 1"):
        train(out="run", constants={"critic_rate": 1e300})
    assert RunFolder("run").read_checkpoint() is None


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_return_that_overflows_leaves_a_finite_checkpoint():
    envs = []

    def overflow(progress):
        for env in envs:
            env.reward = 1e308

    with pytest.raises(RunError, match="return is not finite in update 2"):
        train(lambda: envs.append(Constant()) or envs[-1], out="run", callback=overflow)
    assert all(np.isfinite(array).all() for array in RunFolder("run").read_checkpoint().tensors.values())


def test_a_full_disk_is_named_and_the_checkpoint_stays_good(monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def fill_the_disk(progress):
        if progress.steps == 192:
            patch.setattr(os, "fsync", full)

    train(out="whole")
    with monkeypatch.context() as patch, pytest.raises(RunError, match="disk is full"):
        train(out="run", callback=fill_the_disk)
    assert not list(Path("run").rglob("*.partial"))
    assert resume().summary.resumed_from == 128
    assert outcome("run") == outcome("whole")


def flip_last_byte(path):
    content = path.read_bytes()
    path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))


def cut_in_half(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


@pytest.mark.parametrize("damage", [flip_last_byte, cut_in_half])
def test_a_damaged_checkpoint_falls_back_on_the_one_before(damage, caplog):
    train(out="whole")
    train(out="run", callback=stop_at(3))
    damage(checkpoints()[-1])
    assert resume().summary.resumed_from == 128
    assert "0192.safetensors is damaged" in caplog.text
    assert outcome("run") == outcome("whole")


@pytest.mark.parametrize("pattern", ["checkpoints/*", "metrics.csv", "episodes.csv"])
def test_damage_beyond_repair_is_named_with_a_cure_that_works(pattern):
    train(out="run")
    before = outcome("run")
    for path in Path("run").glob(pattern):
        cut_in_half(path)
    with pytest.raises(RunError, match=r"is damaged.*taylorpg train --config run/settings\.toml"):
        resume()
    taylorpg.train(config="run/settings.toml", out="again")
    assert outcome("again") == before


@pytest.mark.parametrize("name", ["agent.json", "agent.safetensors"])
@pytest.mark.parametrize("damage", [flip_last_byte, cut_in_half])
def test_a_damaged_agent_is_named_and_resume_writes_it_again(name, damage):
    agent = train(out="run")
    damage(Path("run", name))
    with pytest.raises(RunError, match=f"{name} is damaged.*taylorpg resume"):
        taylorpg.load("run")
    resume()
    np.testing.assert_array_equal(parameters(taylorpg.load("run")), parameters(agent))
