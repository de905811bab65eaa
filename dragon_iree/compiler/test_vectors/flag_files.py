"""The files with which the stock iree-run-module checks an entry point: a flag file, inputs and results."""

import hashlib
import io
from collections.abc import Iterable

import numpy as np

from dragon_iree._core.dtypes import DTYPES
from dragon_iree.bundle import FUNCTION, Entry, Target, Tensor

FOLDER = "checks"
WEIGHTS = "weights.safetensors"
# A larger input has one value throughout. A larger result is compared only if it has too.
MOST_BYTES = 2**18
# The rows of a padded batch. One that is past T counts as T.
LENGTHS = np.array([65, 3], np.int32)


def starts(time: int) -> np.ndarray:
    """Those of a packed row, with documents from tokens 2 and 41."""
    t = np.arange(time, dtype=np.int32)
    return np.maximum.accumulate(np.where((t == 2) | (t == 41), t, np.int32(-1)))


def sizes(entry: Entry) -> tuple[int, int]:
    """The largest B and T that leave the tensors with tokens small. 67 tokens pass a CPU's chunk."""
    if entry.op == FUNCTION:
        return 2, 5
    tokens = [tensor for tensor in (*entry.inputs, *entry.results) if "T" in tensor.shape]
    for batch, time in ((2, 67), (1, 67), (1, 9), (1, 2)):
        if all(tensor.bytes_at(batch, time) <= MOST_BYTES for tensor in tokens):
            return batch, time
    return 1, 1


def flag_file(entry: Entry) -> str:
    return f"{FOLDER}/{entry.name}.flags"


def last_flags(entry: Entry, targets: Iterable[Target], has_weights: bool) -> bytes:
    """The scratch is large enough for each target, so one flag file serves them all."""
    most = max(target.scratch_bytes(entry.name, *sizes(entry)) for target in targets)
    parameters = f"--parameters=weights={WEIGHTS}\n" if has_weights else ""
    return f"{parameters}--input=&{max(most, 256)}xi8\n".encode()


def _type(tensor: Tensor, array: np.ndarray) -> str:
    return "x".join([*map(str, array.shape), tensor.dtype])


def _value(tensor: Tensor, array: np.ndarray, written: dict[str, bytes]) -> str:
    """What a flag says for the array. If it needs a file, that goes into `written`."""
    if (array == array.flat[0]).all():
        return f"{_type(tensor, array)}={array.flat[:1].tolist()[0]!r}"
    if array.nbytes > MOST_BYTES:
        return "(ignored)"
    if tensor.dtype in ("bf16", "i32"):
        # The .npy format has no bf16, and IREE reads its integers as another type than a module's.
        prefix, suffix, content = f"{_type(tensor, array)}=", "bin", array.tobytes()
    else:
        np.save(memory := io.BytesIO(), np.ascontiguousarray(array))
        prefix, suffix, content = "", "npy", memory.getvalue()
    # Named by its content, so that entry points share it.
    name = f"{FOLDER}/{tensor.name}-{hashlib.sha256(content).hexdigest()[:8]}.{suffix}"
    written[name] = content
    return f"{prefix}@{name}"


def files(
    entry: Entry,
    inputs: dict[str, np.ndarray],
    results: dict[str, np.ndarray],
    relative: float,
    absolute: float,
    ignored: tuple[str, ...] = (),
) -> dict[str, bytes]:
    """The flag file still lacks what `last_flags` gives. The tolerances are each element's."""
    written: dict[str, bytes] = {}
    flags = [
        f"function={entry.name}",
        f"expected_rtol={relative}",
        *(f"expected_{each}_threshold={absolute}" for each in DTYPES),
        *(
            "expected_output="
            + ("(ignored)" if each.name in ignored else _value(each, results[each.name], written))
            for each in entry.results
        ),
        # With no value an input is zeros. The tool fills in a given one far more slowly, on some GPUs.
        *(f"input={_value(each, inputs[each.name], written).removesuffix('=0.0')}" for each in entry.inputs),
        *(f"input=&{_type(each, results[each.name])}" for each in entry.results),
    ]
    return written | {flag_file(entry): "".join(f"--{flag}\n" for flag in flags).encode()}
