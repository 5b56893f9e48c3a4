"""Any tree of arrays, to and from arrays named by their paths."""

from collections.abc import Mapping
from typing import Any, TypeVar

import jax
import numpy as np

from taylorpg.storage.journal import Journal

Tree = TypeVar("Tree")

# A checkpoint holds only a journal's length.
jax.tree_util.register_dataclass(Journal, ["count"], ["columns", "capacity"])


def journals_in(tree: Any) -> list[Journal]:
    leaves = jax.tree.leaves(tree, is_leaf=lambda node: isinstance(node, Journal))
    return [leaf for leaf in leaves if isinstance(leaf, Journal)]


def by_path(tree: Any) -> dict[str, np.ndarray]:
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="."): np.asarray(leaf) for path, leaf in leaves}


def from_paths(like: Tree, arrays: Mapping[str, np.ndarray]) -> Tree:
    """A tree with the structure of `like`, and with a Python number wherever that has one."""
    leaves, structure = jax.tree.flatten(like)
    found = (arrays[path] for path in by_path(like))
    return jax.tree.unflatten(
        structure,
        [new.item() if type(old) in (bool, int, float) else new for old, new in zip(leaves, found, strict=True)],
    )
