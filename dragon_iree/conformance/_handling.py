"""Cases about what surrounds the kernels: storage, layouts, refusals and very large tensors."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from dragon_iree._core.dtypes import F32
from dragon_iree.conformance._case import GENERAL, Case
from dragon_iree.conformance._trial import Sizes, Trial, forward_only

LAYOUTS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "transposed": lambda array: np.ascontiguousarray(array.swapaxes(0, -1)).swapaxes(0, -1),
    "reversed": lambda array: array[..., ::-1].copy()[..., ::-1],
    "strided": lambda array: np.repeat(array, 2, axis=-1)[..., ::2],
    "Fortran order": np.asfortranarray,
    "read-only": lambda array: np.broadcast_to(array, array.shape),
    "big-endian": lambda array: array.astype(">f4"),
    "float64": lambda array: array.astype(np.float64),
}


def _everything(module: Any, recurrent: dict[str, Any], lowrank: dict[str, Any]) -> list[Any]:
    return [
        *module.recurrent_attention(**forward_only(recurrent)),
        *module.recurrent_attention_backward(**recurrent),
        module.relu_lowrank(**forward_only(lowrank)),
        *module.relu_lowrank_backward(**lowrank),
    ]


def _each_array(change: Callable[[Any], Any], inputs: dict[str, Any]) -> dict[str, Any]:
    return {name: change(array) if np.ndim(array) else array for name, array in inputs.items()}


def layout(trial: Trial) -> None:
    def compare(label: str, *inputs: dict[str, Any]) -> None:
        clean = [_each_array(np.ascontiguousarray, each) for each in inputs]
        for result, expected in zip(
            _everything(trial.module, *inputs), _everything(trial.module, *clean), strict=True
        ):
            trial.close(label, result, expected)

    inputs = trial.recurrent_inputs(), trial.lowrank_inputs()
    expected = _everything(trial.module, *inputs)
    for label, change in LAYOUTS.items():
        results = _everything(trial.module, *(_each_array(change, each) for each in inputs))
        for result, clean in zip(results, expected, strict=True):
            trial.close(label, result, clean)
    compare(
        "broadcast",
        *(_each_array(lambda array: np.broadcast_to(array[:1], array.shape), each) for each in inputs),
    )


def aliasing(trial: Trial) -> None:
    module = trial.module
    for time in (1, 65):
        hosts = trial.recurrent_inputs(time=time), trial.lowrank_inputs(time=time)
        placed = [_each_array(lambda array: module.to_device(array, array.dtype), each) for each in hosts]
        held = _everything(module, *placed)
        copies = [np.asarray(result) for result in held]
        for _ in range(2):
            _everything(module, trial.recurrent_inputs(time=time), trial.lowrank_inputs(time=time))
        for result, again, copy in zip(held, _everything(module, *placed), copies, strict=True):
            trial.close("a held result", result, copy)
            trial.close("the same inputs again", again, copy)
        for host, device in zip(hosts, placed, strict=True):
            for name in host:
                trial.close(f"the input {name}", device[name], host[name])


def in_place(trial: Trial) -> None:
    for time in (1, 65, trial.chunk + 1, 0):
        inputs = forward_only(trial.recurrent_inputs(time=time))
        expected = trial.module.recurrent_attention(**inputs, history=True)
        rho = trial.module.to_device(inputs["rho"], F32)
        results = trial.module.recurrent_attention(**inputs | {"rho": rho}, history=True, inplace=True)
        trial.holds(f"T={time}: rho itself comes back", results[1] is rho)
        for result, apart in zip(results, expected, strict=True):
            trial.close(f"T={time}", result, apart)


def unwritten_output(trial: Trial) -> None:
    """Storage is reused, so a call whose inputs are all NaN leaves NaN in every result's and in scratch."""
    dead = {"mask": np.zeros(trial.sizes.latent, F32)}
    for time in (1, 65, trial.chunk + 1):
        recurrent, lowrank = trial.recurrent_inputs(time=time), trial.lowrank_inputs(time=time)
        stateless = {name: recurrent[name] for name in ("query", "value", "grad_context")}
        poison = [
            _each_array(lambda array: np.full_like(array, np.nan), each) for each in (recurrent, lowrank)
        ]
        for judge in (
            functools.partial(trial.recurrent, f"T={time}", recurrent),
            functools.partial(trial.recurrent, f"T={time}, stateless", stateless, ("query", "value"), False),
            functools.partial(trial.lowrank, f"T={time}", lowrank),
            functools.partial(trial.lowrank, f"T={time}, masked", lowrank | dead),
        ):
            spoiled = [np.asarray(result).astype(F32) for result in _everything(trial.module, *poison)]
            trial.holds("the storage holds NaN", all(np.isnan(result).all() for result in spoiled))
            judge()


def mismatch(trial: Trial) -> None:
    recurrent, lowrank = trial.recurrent_inputs(), trial.lowrank_inputs()
    for name, shape, needs in (
        ("value", (2, 1, 64, 8), "[2,1,65,8] or [2,3,65,8]"),
        ("value", (1, 1, 65, 8), "[2,1,65,8] or [2,3,65,8]"),
        ("value", (2, 2, 65, 8), "[2,1,65,8] or [2,3,65,8]"),
        ("rho", (2, 3, 8, 16), "[2,3,16,8]"),
        ("rho", (1, 3, 16, 8), "[2,3,16,8]"),
        ("decay", (1,), "[3]"),
        ("decay", (3, 1), "[3]"),
        ("x", (2, 2, 65, 8), "[2,1,65,8] or [2,3,65,8]"),
        ("bias", (16,), "[3,16]"),
        ("mask", (15,), "[16]"),
        ("threshold", (2,), "[]"),
    ):
        call, inputs = (
            (trial.module.recurrent_attention, recurrent)
            if name in recurrent
            else (trial.module.relu_lowrank, lowrank)
        )
        arguments = forward_only(inputs) | {name: np.zeros(shape, F32)}
        got = f"[{','.join(map(str, shape))}]"
        trial.refuses(functools.partial(call, **arguments), f"{name}: ", got, needs)
    for call, inputs in ((trial.module.recurrent_attention, recurrent), (trial.module.relu_lowrank, lowrank)):
        for name in forward_only(inputs).keys() - {"threshold"}:
            arguments = forward_only(inputs) | {name: np.zeros(inputs[name].shape, np.int32)}
            trial.refuses(functools.partial(call, **arguments), f"{name}: ", "int32", "floating-point")


def large_index(trial: Trial) -> None:
    """The query and rho each pass 2^31 elements. They stay on the device, and feed results that are small."""
    module, (heads, embd, latent) = trial.module, trial.sizes
    batch, time = 2**31 // (heads * embd * latent) + 1, embd
    weight = module.to_device(trial.normal(heads, embd, latent) / embd)
    decay = trial.recurrent_inputs(1, 1)["decay"]

    def chain(x: np.ndarray) -> dict[str, np.ndarray]:
        query = module.relu_lowrank(x, weight)
        context, rho = module.recurrent_attention(query, x, None, decay)
        token, _ = module.recurrent_attention(
            module.relu_lowrank(x[:, :, :1], weight), x[:, :, :1], rho, decay
        )
        gradients = module.recurrent_attention_backward(query, x, context, rho, decay, rho)
        dx = module.relu_lowrank_backward(x, weight, gradients.query).x
        results = {
            "context": context,
            "the next token": token,
            "gradient of value": gradients.value,
            "gradient of x": dx,
        }
        return {label: np.asarray(result) for label, result in results.items()}

    x = trial.rounded(trial.normal(batch, 1, time, embd))
    if module.selection.device.startswith("vulkan"):
        return trial.refuses(functools.partial(chain, x), "take a tensor of", "the limit on vulkan")
    together = chain(x)
    for row in (0, batch - 1):
        # A GPU splits the sums of fewer rows, which changes their rounding. It sums 64 as it does all.
        solo, unsplit = (chain(x[[row] * copies]) for copies in (1, 64))
        for label, result in together.items():
            trial.holds(f"row {row}: {label} is not all zero", solo[label].any())
            trial.judge(f"row {row} alone: {label}", result[[row]], solo[label].astype(np.float64))
            trial.close(f"row {row}: {label}", result[row], unsplit[label][0])


CASES = [
    Case("mismatch", mismatch),
    *(Case(run.__name__, run, scope="runtime") for run in (layout, aliasing, in_place, unwritten_output)),
    Case("large_index", large_index, Sizes(4, 256, 8192), GENERAL, dtypes=("bf16",), scope="gpu"),
]
