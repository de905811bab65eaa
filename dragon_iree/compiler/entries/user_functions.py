"""Turns a user's JAX function into a program with named tensors, and finds out how it calls the ops."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np
import safetensors.numpy

from dragon_iree._core.dtypes import ELEMENT_NAMES, ELEMENTS, NAMES, STORED
from dragon_iree._core.errors import DragonError
from dragon_iree.bundle import FUNCTION, Entry, Tensor
from dragon_iree.compiler.entries.program import Program
from dragon_iree.compiler.frontend.export import abstract, settled
from dragon_iree.ops._primitive import XLA_CHUNK, Lowering, lowering

# It keeps a weight's name apart from every input's.
WEIGHT = "weights/"
# H, D and N
Sizes = tuple[int, int, int]
TYPE = re.compile(rf"({'|'.join(ELEMENTS)})\[((?:(?:B|T|[1-9]\d*)(?:,|(?=\])))*)\]")


def _checked(what: str, name: Any) -> str:
    if not (isinstance(name, str) and re.fullmatch(r"\w[\w.]{0,99}", name, re.ASCII)):
        raise DragonError(f"{what}: got the name {name!r}, needs letters, digits, '_' and '.'")
    return name


def _leaves(what: str, tree: Any, unnamed: str) -> dict[str, Any]:
    """A pytree's arrays, each named by its path."""
    found = jax.tree.leaves_with_path(tree)
    named = {
        _checked(what, jax.tree_util.keystr(path, simple=True, separator=".") or unnamed): leaf
        for path, leaf in found
    }
    if len(named) < len(found):
        raise DragonError(f"{what}: two arrays get the same name from their paths; rename one")
    return named


def _tensor(what: str, name: str, array: Any, types: Mapping[str, Any] = ELEMENTS) -> Tensor:
    shape = tuple(size if isinstance(size, int) else str(size) for size in array.shape)
    if array.dtype not in types.values():
        raise DragonError(f"{what}: {name} has dtype {array.dtype}, and needs one of {', '.join(types)}")
    if any(size == 0 or (isinstance(size, str) and size not in ("B", "T")) for size in shape):
        raise DragonError(
            f"{what}: {name} has shape {shape}, and each size must be B, T or a positive number"
        )
    return Tensor(name, ELEMENT_NAMES[array.dtype], shape)


def _declared(entry: str, name: str, text: Any) -> Tensor:
    if not (found := TYPE.fullmatch(str(text).replace(" ", ""))):
        raise DragonError(
            f"{entry}: got {text!r} for {name}, needs a type such as 'f32[B,1,T,256]' or 'i32[]'"
        )
    shape = tuple(int(size) if size.isdigit() else size for size in found[2].split(",") if size)
    return Tensor(_checked(entry, name), found[1], shape)


class Weights:
    def __init__(self, tree: Any) -> None:
        self._given, self._structure = tree is not None, jax.tree.structure(tree)
        # As in JAX, 64-bit arrays become 32-bit ones.
        with settled(x64=False):
            self.arrays = {
                name: array.astype(jax.dtypes.canonicalize_dtype(array.dtype.newbyteorder("=")), order="C")
                if array.dtype.kind in "fi" else array.copy(order="C")
                for name, leaf in _leaves("weights", tree, "weight").items()
                for array in [np.asarray(leaf)]
            }  # fmt: skip
        self.by_argument = {WEIGHT + name: array for name, array in self.arrays.items()}
        self.tensors = tuple(
            _tensor("weights", name, array, STORED) for name, array in self.by_argument.items()
        )

    def file(self) -> bytes:
        """GPUs read whole 32-bit words, so a weight that ends within one is stored flat and padded."""
        return safetensors.numpy.save(
            {
                name: np.pad(array.reshape(-1), (0, spare))
                if (spare := -array.nbytes % 4 // array.itemsize)
                else array
                for name, array in self.arrays.items()
            }
        )

    def as_arguments(self, arrays: Mapping[str, Any]) -> list[Any]:
        leaves = [arrays[name] for name in self.by_argument]
        return [jax.tree.unflatten(self._structure, leaves)] if self._given else []


def _of_weight(x: Any, weight: Any, *rest: Any) -> Any:
    return weight.shape


def _of_attention(query: Any, value: Any, *rest: Any) -> Any:
    return query.shape[1], value.shape[3], query.shape[3]


SIZES_OF: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("project", "linear", "input_gradient"), _of_weight),
    **dict.fromkeys(("chunk_states", "step", "history"), _of_attention),
}


class Spy:
    """Takes the kernels' place, to note each op's dtype and its H, D and N."""

    def __init__(self) -> None:
        self.dtypes: set[str] = set()
        # Those of merge_heads are apart, as its width may be a vocabulary.
        self.sizes: list[Sizes] = []
        self.merges: list[Sizes] = []

    def __call__(self, plain: Callable[..., Any], *arrays: Any, **options: Any) -> Any:
        if plain.__name__ == "merge_token":
            # Its kernels take any dtype, beside ops of any other.
            self.merges.append(arrays[1].mT.shape)
            with lowering(Lowering(XLA_CHUNK)):
                return plain(*arrays)
        if sizes_of := SIZES_OF.get(plain.__name__):
            self.dtypes.add(NAMES.get(arrays[0].dtype, str(arrays[0].dtype)))
            (self.merges if plain.__name__ == "input_gradient" else self.sizes).append(
                sizes := sizes_of(*arrays)
            )
            if not all(isinstance(size, int) for size in sizes):
                raise DragonError(f"H, D and N: got {sizes} in an op, needs fixed numbers")
        return plain(*arrays, **options)


def program(
    name: str, function: Callable[..., Any], inputs: Mapping[str, str], weights: Weights, spy: Spy
) -> Program:
    declared = tuple(_declared(_checked("functions", name), *item) for item in inputs.items())
    if not name.isidentifier() or name.endswith(("_async", "_size", "_limit")):
        raise DragonError(
            f"functions: got {name!r}, needs an identifier that ends in none of _async, _size, _limit"
        )

    def by_name(**arrays: Any) -> dict[str, Any]:
        results = function(*weights.as_arguments(arrays), *(arrays[tensor.name] for tensor in declared))
        return _leaves(name, results, "result")

    arguments = (*weights.tensors, *declared)
    with lowering(Lowering(XLA_CHUNK, spy)), settled(x64=False):
        shapes = dict(zip((each.name for each in arguments), abstract(arguments), strict=True))
        results = tuple(_tensor(name, *item) for item in jax.eval_shape(by_name, **shapes).items())
    if not (declared and results):
        raise DragonError(f"{name}: has no inputs or no results, and needs both")
    return Program(Entry(name, FUNCTION, declared, results), by_name, weights.tensors)
