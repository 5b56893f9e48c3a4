"""Plain data to and from JSON. Unlike a pickle, reading it can build nothing but the types listed here."""

import base64
import collections
import random
from typing import Any, TypeGuard

import numpy as np

MAX_ITEMS = 200_000
BYTES_PER_ITEM = 300
GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_ARRAY_KINDS = "biufcSUmM"
_SEQUENCES = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}
_MAPPINGS = {kind.__name__: kind for kind in (dict, collections.OrderedDict, collections.Counter)}
_DEFAULTS = {kind.__name__: kind for kind in (int, float, list, set, dict)}
_BITS = {name: getattr(np.random, name) for name in ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")}


class NotPlain(Exception):
    """A value holds something other than numbers, text, arrays, generators and containers of those, or too many."""


class Encoder:
    def __init__(self) -> None:
        self.items = 0

    def __call__(self, value: Any) -> Any:
        return self.contents(value)

    def contents(self, value: Any) -> Any:
        """A subclass may encode a value otherwise, and so whatever is inside this one."""
        kind = type(value)
        self.items += 1 + (value.nbytes // BYTES_PER_ITEM if kind is np.ndarray else 0)
        if self.items > MAX_ITEMS:
            raise NotPlain
        if value is None or kind in (bool, int, float, str):
            return value
        if (kind is np.ndarray or isinstance(value, np.generic)) and value.dtype.kind in _ARRAY_KINDS:
            shape = list(value.shape) if kind is np.ndarray else None
            return ["array", value.dtype.str, shape, base64.b64encode(value.tobytes()).decode()]
        if kind in _SEQUENCES.values():
            items = [self(item) for item in value]
            # A set's order depends on the process.
            return [kind.__name__, sorted(items, key=repr) if kind in (set, frozenset) else items]
        if kind is collections.deque:
            return ["deque", [self(item) for item in value], value.maxlen]
        if kind in _MAPPINGS.values():
            return [kind.__name__, [[self(key), self(item)] for key, item in value.items()]]
        if kind is collections.defaultdict and value.default_factory in _DEFAULTS.values():
            return ["defaultdict", self.contents(dict(value)), value.default_factory.__name__]
        if kind is np.random.Generator:
            return ["Generator", Encoder()(value.bit_generator.state)]
        if kind is np.random.RandomState:
            return ["RandomState", Encoder()(value.get_state(legacy=False))]
        if kind is random.Random:
            version, state, gauss = value.getstate()
            return ["Random", version, self.contents(np.array(state, np.uint32)), gauss]
        raise NotPlain


class Decoder:
    def __call__(self, data: Any) -> Any:
        match data:
            case ["array", dtype, shape, text]:
                array = np.frombuffer(base64.b64decode(text), dtype)
                return array[0] if shape is None else array.reshape(shape).copy()
            case ["deque", items, maxlen]:
                return collections.deque(map(self, items), maxlen)
            case ["defaultdict", items, default]:
                return collections.defaultdict(_DEFAULTS[default], self(items))
            case ["Generator" | "RandomState" as name, stored]:
                state = self(stored)
                generator = getattr(np.random, name)(_BITS[state["bit_generator"]]())
                _set_state(generator, state)
                return generator
            case ["Random", version, state, gauss]:
                generator = random.Random()
                generator.setstate((version, tuple(self(state).tolist()), gauss))
                return generator
            case [name, items] if name in _MAPPINGS:
                return _MAPPINGS[name]({self(key): self(item) for key, item in items})
            case [name, items]:
                return _SEQUENCES[name](map(self, items))
        return data


def is_plain_array(value: Any) -> TypeGuard[np.ndarray]:
    return type(value) is np.ndarray and value.dtype.kind in _ARRAY_KINDS


def copy_into(target: Any, source: Any) -> bool:
    """Give `target` the contents of `source` in place, so that whatever else refers to it follows; if that can be."""
    if type(target) is not type(source):
        return False
    if isinstance(target, np.ndarray) and target.shape == source.shape and target.flags.writeable:
        target[...] = source
    elif isinstance(target, list | collections.deque):
        target.clear()
        target.extend(source)
    elif isinstance(target, dict | set):
        target.clear()
        target.update(source)
    elif isinstance(target, np.random.Generator):
        _set_state(target, source.bit_generator.state)
    elif isinstance(target, np.random.RandomState):
        _set_state(target, source.get_state(legacy=False))
    elif isinstance(target, random.Random):
        target.setstate(source.getstate())
    else:
        return False
    return True


def _set_state(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    else:
        generator.set_state(state)
