"""Images, memory and composite actions, each on a task that needs it; and the same agents exported."""

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
import pytest
from driving import Rig, cli, cli_json, outcome, train
from gymnasium import spaces
from scipy.signal import correlate
from tasks import Match, Walk
from test_learning import MATCHES
from test_masks import Menu

import taylorpg
from taylorpg import SettingError, TaskError
from taylorpg.envs.observations import ObservationCodec
from taylorpg.learners.descent import _mean_over_parts
from taylorpg.learners.on_policy.sampling import Sampling
from taylorpg.networks.inputs import Convolution, Image, convolve


class Bars(gym.Env):
    """A short bar lies somewhere in a picture. Say whether it is upright, or with `flip` set, whether it is not."""

    action_space = spaces.Discrete(2)

    def __init__(self, shape=(9, 9, 2), with_flip=False):
        self.shape, self.with_flip = shape, with_flip
        picture = spaces.Box(0, 255, shape, np.uint8)
        self.observation_space = spaces.Dict(view=picture, flip=spaces.Discrete(2)) if with_flip else picture

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        (self.upright, self.flip), (y, x) = self.np_random.integers(2, size=2), self.np_random.integers(1, 6, size=2)
        picture = np.zeros(self.shape, np.uint8)
        picture[y : y + 1 + 2 * self.upright, x : x + 3 - 2 * self.upright] = 7
        self.seen = {"view": picture, "flip": self.flip} if self.with_flip else picture
        return self.seen, {}

    def step(self, action):
        return self.seen, float(action == self.upright ^ (self.flip & self.with_flip)), True, False, {}


class Recall(gym.Env):
    """Shows a cue, then nothing for six steps, and then asks for it."""

    observation_space, action_space = spaces.Discrete(3), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.t = self.np_random.integers(2), 0
        return self.cue, {}

    def step(self, action):
        self.t += 1
        return 2, float(self.t == 7 and action == self.cue), self.t == 7, False, {}


class Order(gym.Env):
    """Wants a kind, an amount and an extra, each of which depends on the cue."""

    observation_space = spaces.Discrete(2)
    action_space = spaces.Dict(
        kind=spaces.Discrete(3, start=1), rest=spaces.Tuple([spaces.Box(0, 10, (1,)), spaces.MultiBinary(2)])
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = self.np_random.integers(2)
        return self.cue, {}

    def step(self, action):
        assert self.action_space.contains(action), action
        amount, extra = action["rest"]
        right = (action["kind"] == 1 + 2 * self.cue) + (extra[1] == self.cue) * 1.0
        return self.cue, right - abs(amount[0] - 3 - 4 * self.cue) / 4, True, False, {}


LEARN = {"rollout": 64, "minibatch": 64, "epochs": 5, "learning_rate": 2e-3}


@pytest.mark.parametrize("convolution", [Convolution(3, 3, 1), Convolution(3, 4, 2), Convolution(40, 8, 4)])
def test_a_convolution_is_scipys(convolution):
    rng, (filters, kernel, stride) = np.random.default_rng(0), convolution
    pixels, kernels = rng.integers(9, size=(19, 22, 2)), rng.normal(size=(kernel, kernel, 2, filters))
    blocks = kernels.reshape(kernel // stride, stride, kernel // stride, stride, 2, filters).swapaxes(1, 2)
    image = Image(pixels[None], np.zeros(2), np.ones(2))
    found = convolve(image, [convolution], [(blocks.reshape(-1, filters), 0)])[0]
    expected = [correlate(pixels, kernels[..., f], "valid")[::stride, ::stride, 0] for f in range(filters)]
    np.testing.assert_allclose(found, np.maximum(np.stack(expected, -1), 0).ravel(), atol=1e-9)


def test_images_are_learnt_from_in_parts_as_they_would_be_whole():
    network = jax.random.normal(jax.random.key(0), (3, 2))
    rows, indices = np.random.default_rng(0).normal(size=(20, 3)).astype("f"), jnp.arange(4, 16)

    def gradient_on(part):
        return jax.grad(lambda weight: jnp.mean((jnp.asarray(rows)[part] @ weight) ** 2))(network)

    found = _mean_over_parts(gradient_on, indices, 5, network)
    np.testing.assert_allclose(found, gradient_on(indices), atol=1e-5)


@pytest.mark.parametrize(
    ("shape", "dtype", "image"),
    [
        ((7, 7, 3), np.uint8, (7, 7, 3)),
        ((7, 7, 20), np.uint8, (7, 7, 20)),
        ((4, 84, 84), np.uint8, (84, 84, 4)),
        ((4, 60, 80, 3), np.uint8, (60, 80, 12)),
        ((32, 20), np.uint8, (32, 20, 1)),
        ((10, 10, 4), bool, (10, 10, 4)),
        ((3, 32, 32), np.float32, (32, 32, 3)),
        ((5, 5), np.float32, None),
        ((128,), np.uint8, None),
    ],
)
def test_images_are_told_by_their_shape_and_stay_as_small_as_they_are(shape, dtype, image):
    space = spaces.Box(0, 1, shape, dtype, seed=0)
    codec, sample = ObservationCodec.of(space), space.sample()
    rows = codec.encode_each([sample])
    assert [pixels.shape[1:] for pixels in codec.split(rows)[1]] == [image] * bool(image)
    assert not image or (rows.nbytes, codec.split(rows)[1][0].sum()) == (sample.nbytes, pytest.approx(sample.sum()))


@pytest.mark.parametrize("with_flip", [False, True])
@pytest.mark.acceptance
def test_an_image_is_read_alone_or_in_a_dict(with_flip):
    agent = train(lambda: Bars(with_flip=with_flip), updates=30, **LEARN)
    assert "image0_weight0" in agent.policy.parameters
    assert taylorpg.evaluate(agent, env=lambda: Bars(with_flip=with_flip), episodes=100).mean_return > 0.95


def test_text_gets_a_route_that_works():
    space = spaces.Dict(cue=spaces.Discrete(2), mission=spaces.Text(5))

    def factory():
        return Match(space, [{"cue": cue, "mission": "go"} for cue in (0, 1)], spaces.Discrete(2), [0, 1])

    with pytest.raises(TaskError, match="--wrappers") as caught:
        train(factory)
    assert train(factory, wrappers=[str(caught.value).split('"')[1]]).summary.steps == 256


@pytest.mark.acceptance
def test_memory_recalls_a_cue_that_nothing_else_can():
    scores = [
        taylorpg.evaluate(train(Recall, updates=40, recurrent=on, **LEARN), env=Recall, episodes=100).mean_return
        for on in (True, False)
    ]
    assert scores[0] == 1
    assert scores[1] < 0.7


def test_the_update_sees_the_policy_that_collected_with_its_memory_and_its_images():
    rig = Rig(lambda: gym.wrappers.TimeLimit(Walk(), 7), recurrent=True, learning_rate=0.01, rollout=128)
    pictures = Rig(lambda: Bars((50, 52, 3), with_flip=True), learning_rate=0.01)
    for own in (rig, pictures):
        own.update()
        rollout, policy = own.collect(), own.policy
        view = own.view(rollout)
        memory, steps = rollout.memories[0].copy(), rollout.steps
        for t, observations in enumerate(rollout.observations[:-1]):
            memory[steps[t] == 0] = 0
            acted = policy.act(observations, steps[t], memory=memory)
            np.testing.assert_allclose(policy.distribution(view.actor.features[t]).sample(None), acted, atol=1e-4)
        sampling = Sampling(*rollout.rewards.shape, own.settings.run.sequence if own is rig else None)
        inputs = sampling.samples(view.inputs)
        if own is rig:
            inputs = inputs._replace(memory=sampling.first_of_each(view.actor.memories))
        outputs = jax.jit(lambda network, inputs: network(inputs))(own.state.actor.network, inputs)
        np.testing.assert_allclose(outputs, sampling.samples(view.actor.outputs), atol=1e-4)


def test_the_critic_sees_the_picture_that_ends_an_episode_and_not_the_next_ones_first():
    class Flicker(Bars):
        def step(self, action):
            return self.np_random.integers(9, size=self.shape, dtype=np.uint8), 0, False, False, {}

    rig = Rig(lambda: gym.wrappers.TimeLimit(Flicker(), 5))
    rig.state = rig.state._replace(observations=rig.state.observations.updated(np.arange(8.0)))
    rollout = rig.collect()
    following = rig.policy.inputs(rollout.next_observations, rollout.steps[1:])
    expected = jax.jit(lambda network, inputs: network(inputs))(rig.state.critic.network, following)
    assert expected.std() > 0.01
    np.testing.assert_allclose(rig.view(rollout).experience(0.0).next_values(), expected, atol=1e-5)


def test_predict_carries_a_memory_for_each_row():
    agent = train(recurrent=True, learning_rate=0.01)
    with pytest.raises(SettingError, match="new_memory"):
        agent.predict([0, 0])
    memory = agent.new_memory()
    first = agent.predict(np.ones((2, 2)), memory=memory)
    memory.reset([True, False])
    assert (agent.predict(np.ones((2, 2)), memory=memory) == first).all(axis=1).tolist() == [True, False]


@pytest.mark.acceptance
def test_composite_actions_are_learnt():
    agent = train(Order, updates=25, reuse=2, **LEARN)
    assert taylorpg.evaluate(agent, env=Order).mean_return > 1.85
    assert agent.predict([0, 1])["kind"].tolist() == [1, 3]
    assert train(gym.vector.SyncVectorEnv([Order] * 4)).summary.steps == 256


KINDS = {
    "image": (lambda: Bars((50, 52, 3), with_flip=True), {}),
    "memory": (Recall, {"recurrent": True}),
    "both, by TRPO": (Bars, {"recurrent": True, "algo": "trpo"}),
    "composite": (Order, {"activation": "relu"}),
    "masked": (lambda: Menu("info", (3, 4)), {}),
    "time": (lambda: gym.make("Pendulum-v1"), {"time_limit": "observe"}),
    **{name: (lambda name=name: Match(*MATCHES[name]), {}) for name in ("observe nested", "act integer box")},
}


@pytest.mark.parametrize(
    "kind", ["image", "memory", "composite", pytest.param("both, by TRPO", marks=pytest.mark.acceptance)]
)
def test_each_resumes_exactly_with_any_workers_and_is_diagnosed(kind):
    factory, options = KINDS[kind]
    train(factory, out="whole", **options)
    train(factory, out="run", workers=2, callback=lambda progress: progress.steps < 128, **options)
    taylorpg.resume("run", env=factory, workers=1)
    assert outcome("run") == outcome("whole")
    if kind == "both, by TRPO":
        assert taylorpg.horizon("run", env=factory, steps=3200).verdict.name == "long-enough"


@pytest.mark.parametrize(
    "kind", [pytest.param(kind, marks=[pytest.mark.acceptance] * (kind == "both, by TRPO")) for kind in KINDS]
)
def test_an_exported_agent_gives_the_actions_of_predict(kind):
    factory, options = KINDS[kind]
    agent, env, rng = train(factory, out="run", learning_rate=0.01, **options), factory(), np.random.default_rng(0)
    graph = onnxruntime.InferenceSession(cli_json("export", "run")["out"])
    batches = gym.vector.utils.batch_space(env.observation_space, 30)
    batches.seed(0)

    def named(kind, nested):
        paths = jax.tree.leaves_with_path(nested)
        return {".".join([kind, *(jax.tree_util.keystr([key], simple=True) for key in path)]): x for path, x in paths}

    memory, state, mask = agent.new_memory(), np.zeros((30, 64), "f"), np.tile([1, 0, 1, 0, 1, 1, 0], (30, 1))
    for _ in range(3):
        observations, steps = batches.sample(), rng.integers(200, size=30)
        given = {name: np.float32(x) for name, x in named("observation", observations).items()}
        given |= {"memory": state, "step": np.float32(steps), "action_mask": mask == 1}
        outputs = graph.run(None, {one.name: given[one.name] for one in graph.get_inputs()})
        found = {one.name: output for one, output in zip(graph.get_outputs(), outputs, strict=True)}
        state = found.pop("next_memory", state)
        actions = agent.predict(observations, steps, memory=memory, action_mask=mask if kind == "masked" else None)
        assert found.keys() == named("action", actions).keys()
        for name, expected in named("action", actions).items():
            np.testing.assert_allclose(found[name], expected, atol=1e-4, strict=True)
    assert "new file" in cli("export", "run", "--out=run/agent.onnx").stderr


@pytest.mark.parametrize(
    ("space", "pair"),
    [
        (spaces.Box(-np.inf, np.inf, (1,), np.float64), np.array([[1.7e9 - 10], [1.7e9 + 10]])),
        (spaces.Box(-np.inf, np.inf, (1,), np.float64), np.array([[1e60], [2e60]])),
        (spaces.Box(-np.inf, np.inf, (1,), np.float64), np.array([[1e-60], [2e-60]])),
        (spaces.Box(0, 2**62, (1,), np.int64), np.array([[10**12], [10**12 + 1]])),
        (spaces.Discrete(2, start=10**9), np.array([10**9, 10**9 + 1])),
    ],
    ids=["timestamp", "huge", "tiny", "counter", "discrete"],
)
def test_an_exported_agent_reads_and_gives_numbers_that_float32_cannot_hold(space, pair):
    answers = np.array([[1e9 - 1], [1e9 + 1]])
    agent = train(lambda: Match(space, pair, spaces.Box(1e9 - 1, 1e9 + 1, (1,), np.float64), answers))
    graph, expected = onnxruntime.InferenceSession(taylorpg.export(agent, "agent.onnx")), agent.predict(pair)
    dtype = {"tensor(float)": np.float32, "tensor(double)": np.float64}[graph.get_inputs()[0].type]
    assert abs(expected[0] - expected[1]) > 1e-3
    np.testing.assert_allclose(graph.run(None, {"observation": pair.astype(dtype)})[0], expected, rtol=0, atol=1e-5)


WINDOW = spaces.Box(0, 9, (3, 2))


@pytest.mark.parametrize(
    ("space", "wrong", "message"),
    [
        (WINDOW, None, "observation is None"),
        (spaces.Discrete(2), None, "observation is None"),
        (spaces.Dict(window=WINDOW), None, r"\['window'\] is missing from None"),
        (spaces.Dict(window=WINDOW), {"window": None}, r"\['window'\] is None"),
        (WINDOW, np.full((2, 2), 7), r"has shape \(2, 2\), but its space has \(3, 2\). It is array\(\[\[7, 7\]"),
        (WINDOW, "end", "not 'end'"),
    ],
)
def test_a_wrong_observation_is_named_alone_or_among_right_ones(space, wrong, message):
    for batch in ([wrong], [space.sample(), wrong]):
        with pytest.raises(SettingError, match=message):
            ObservationCodec.of(space).encode_each(batch)


@pytest.mark.parametrize("huge", [spaces.Discrete(10**12), spaces.MultiDiscrete([2, 2**62])])
def test_a_space_too_large_for_any_network_is_refused(huge):
    small = spaces.Discrete(2)
    for name, seen, done in (("observation", spaces.Dict(id=huge), small), ("action", small, huge)):
        with pytest.raises(TaskError, match=f"{name}.* discrete values"):
            train(lambda seen=seen, done=done: Match(seen, [], done, []))
