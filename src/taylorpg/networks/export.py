"""An agent as an ONNX graph from raw observations to the actions that `predict` gives."""

import itertools
import logging
from pathlib import Path

import numpy as np

from taylorpg.envs.actions import ActionCodec
from taylorpg.envs.observations import Part
from taylorpg.envs.wrapper_state import CURE, wrappers_with_statistics
from taylorpg.errors import SettingError
from taylorpg.networks.agent import Agent, load
from taylorpg.networks.architecture import SQUASHED
from taylorpg.networks.forward import LEAST_MEAN_SQUARE
from taylorpg.networks.onnx_graph import Graph
from taylorpg.networks.policy import Policy
from taylorpg.networks.statistics import CLIP, UNREADABLE, Normaliser
from taylorpg.storage.files import write_whole
from taylorpg.storage.paths import PathLike, user_path

# In standard deviations of an entry.
_HARMLESS_ROUNDING = 1e-4
_EXACT_IN_FLOAT32 = 2**24

log = logging.getLogger("taylorpg")


def export(run: PathLike | Agent, out: PathLike) -> Path:
    """Write an agent as an ONNX file, with its normalisation and action scaling inside, and return the path.

    Args:
        run: A folder that `load` opens, or an agent.
        out: A new file whose name ends in .onnx.
    """
    agent = run if isinstance(run, Agent) else load(run)
    path, policy = user_path(out), agent.policy
    if path.suffix != ".onnx" or path.exists():
        raise SettingError(f"The export needs a new file whose name ends in .onnx, not {path}.")
    graph, architecture = Graph(), policy.architecture
    units = _features(graph, policy)
    for layer in range(len(architecture.hidden)):
        units = _linear(graph, policy, units, layer)
        units = _normalised(graph, units, architecture.hidden[layer]) if architecture.encoder.normalises else units
        units = graph(architecture.activation.title(), units)
    memory = _remember(graph, policy, units) if architecture.recurrent else None
    units = graph("Concat", units, memory, axis=1) if memory else units
    _actions(graph, policy, _linear(graph, policy, units, len(architecture.hidden)))
    if memory:
        graph.output("next_memory", memory, np.float32, (architecture.memory_units,))
    write_whole(path, graph.serialised())
    if wrappers := wrappers_with_statistics(agent.origin.wrapper_state()):
        log.warning(
            "The graph does not hold what the wrapper %s remembers. If that changes the observations, the graph needs "
            "the wrapper's output, after agent.restore_wrappers(env). For a graph that takes the task's own: %s",
            " and ".join(wrappers),
            CURE,
        )
    return path


def _name(kind: str, path: tuple[str | int, ...]) -> str:
    return ".".join(map(str, (kind, *path)))


def _linear(graph: Graph, policy: Policy, inputs: str, layer: int) -> str:
    return graph("Gemm", inputs, policy.parameters[f"weight{layer}"], policy.parameters[f"bias{layer}"])


def _normalised(graph: Graph, units: str, width: int) -> str:
    mean_square = graph("MatMul", graph("Mul", units, units), np.full((width, 1), 1 / width, np.float32))
    return graph("Div", units, graph("Sqrt", graph("Add", mean_square, np.float32(LEAST_MEAN_SQUARE))))


def _features(graph: Graph, policy: Policy) -> str:
    architecture, codec = policy.architecture, policy.architecture.interface.observations
    types = _input_types(policy)
    raw = {part: graph.input(_name("observation", part.path), types[part], part.shape) for part in codec.parts}
    numbers = [_numbers(graph, part, value, types[part]) for part, value in raw.items() if not part.pixel_type]
    features = [_scores(graph, graph("Concat", *numbers, axis=1), policy.normalisers[0])] if numbers else []
    if architecture.observes_time:
        step = graph("Unsqueeze", graph.input("step", np.float32, ()), [1])
        features.append(
            graph("Sub", np.float32(1), graph("Mul", step, np.float32(2 / (architecture.interface.time_limit or 1))))
        )
    features += [_convolved(graph, policy, place, raw[part]) for place, part in enumerate(codec.images)]
    return graph("Concat", *features, axis=1)


def _input_types(policy: Policy) -> dict[Part, type]:
    """float32, but for a part whose values that type would blur, such as a timestamp or a large counter."""
    codec, (mean, inverse_std, _) = policy.architecture.interface.observations, policy.normalisers[0]
    with np.errstate(all="ignore"):
        gaps = np.spacing((np.abs(mean) + CLIP / inverse_std).astype(np.float32)) * inverse_std
    is_blurred = (inverse_std > 0) & ~(gaps < _HARMLESS_ROUNDING) & (codec.dtype == "float64")
    types: dict[Part, type] = {}
    start = 0
    for part in codec.parts:
        own = is_blurred[start : (start := start + part.size)]
        largest = max((abs(first) + count for first, count in zip(part.start, part.choices, strict=True)), default=0)
        types[part] = np.float64 if largest > _EXACT_IN_FLOAT32 or (own.any() and not part.choices) else np.float32
    return types


def _numbers(graph: Graph, part: Part, raw: str, dtype: type) -> str:
    flat = graph("Reshape", raw, [-1, int(np.prod(part.shape))])
    if part.choices:
        entries = np.repeat(np.arange(len(part.choices)), part.choices)
        values = np.concatenate([start + np.arange(n) for start, n in zip(part.start, part.choices, strict=True)])
        flat = graph("Equal", graph("Gather", flat, entries, axis=1), values.astype(dtype))
    return graph.cast(flat, np.float64)


def _scores(graph: Graph, values: str, normaliser: Normaliser) -> str:
    # Not Sub, which onnxruntime drops if its one constant is 0 as a float32, as a mean of 1e-60 is.
    scores = graph.cast(graph("Mul", graph("Sum", values, -normaliser.mean), normaliser.inverse_std), np.float32)
    if normaliser.faint is not None:
        is_far = graph("Greater", graph("Abs", scores), np.float32(UNREADABLE))
        scores = graph("Where", graph("And", is_far, normaliser.faint), np.float32(0), scores)
    return graph("Clip", scores, np.float32(-CLIP), np.float32(CLIP))


def _convolved(graph: Graph, policy: Policy, place: int, raw: str) -> str:
    part, normaliser = policy.architecture.interface.observations.images[place], policy.normalisers[place + 1]
    grid = graph(
        "Reshape", graph("Transpose", raw, perm=[0, *(axis + 1 for axis in part.image_axes)]), [-1, *part.image_shape]
    )
    grid = graph("Mul", graph("Sub", grid, normaliser.mean.astype("f")), normaliser.inverse_std.astype("f"))
    grid = graph("Transpose", graph("Clip", grid, np.float32(-CLIP), np.float32(CLIP)), perm=[0, 3, 1, 2])
    for layer, (filters, kernel, stride) in enumerate(policy.architecture.convolutions[place]):
        weight, bias = (policy.parameters[f"image{place}_{name}{layer}"] for name in ("weight", "bias"))
        by_block = weight.reshape(kernel // stride, kernel // stride, stride, stride, -1, filters)
        kernels = by_block.transpose(5, 4, 0, 2, 1, 3).reshape(filters, -1, kernel, kernel)
        grid = graph("Relu", graph("Conv", grid, kernels, bias, strides=[stride, stride]))
    return graph("Flatten", graph("Transpose", grid, perm=[0, 2, 3, 1]))


def _remember(graph: Graph, policy: Policy, units: str) -> str:
    named, size = policy.parameters, policy.architecture.memory_units
    memory = graph.input("memory", np.float32, (size,))
    products = (
        graph("Gemm", units, named["gru_weight_ih"], named["gru_bias"]),
        graph("MatMul", memory, named["gru_weight_hh"]),
    )
    seen, held = ([graph.columns(product, gate * size, (gate + 1) * size) for gate in range(3)] for product in products)
    reset, keep = (graph("Sigmoid", graph("Add", seen[gate], held[gate])) for gate in (0, 1))
    new = graph("Tanh", graph("Add", seen[2], graph("Mul", reset, graph("Add", held[2], named["gru_bias_n"]))))
    return graph("Add", new, graph("Mul", keep, graph("Sub", memory, new)))


def _actions(graph: Graph, policy: Policy, outputs: str) -> None:
    architecture = policy.architecture
    if policy.masked:
        logits = graph.columns(outputs, architecture.box_size, architecture.outputs)
        mask = graph.input("action_mask", bool, (sum(architecture.choices),))
        logits = graph("Where", mask, logits, np.float32(-np.inf))
        outputs = graph("Concat", graph.columns(outputs, 0, architecture.box_size), logits, axis=1)
    start = 0
    for path, codec in architecture.interface.actions.parts.items():
        own = graph.columns(outputs, start, start := start + codec.box_size + sum(codec.choices))
        own = graph("Tanh", own) if codec.continuous and architecture.head == SQUASHED else own
        graph.output(_name("action", path), _decoded(graph, codec, own), codec.dtype, codec.shape)


def _decoded(graph: Graph, codec: ActionCodec, outputs: str) -> str:
    if codec.continuous:
        centre, radius, low, high = codec.box
        actions = graph(
            "Min", graph("Max", graph("Add", graph("Mul", graph.cast(outputs, np.float64), radius), centre), low), high
        )
        return actions if codec.dtype.startswith("float") else graph("Round", actions)
    edges = itertools.pairwise(np.cumsum((0, *codec.choices)).tolist())
    chosen = [graph("ArgMax", graph.columns(outputs, *edge), axis=1) for edge in edges]
    return graph("Add", graph("Concat", *chosen, axis=1), np.array(codec.low, np.int64))
