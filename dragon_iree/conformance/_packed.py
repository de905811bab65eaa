"""Cases about packed and padded rows. Each document is judged as the reference gives it alone."""

from typing import Any

import numpy as np

from dragon_iree import reference
from dragon_iree._core.dtypes import F32
from dragon_iree.conformance._case import Case
from dragon_iree.conformance._trial import Trial, forward_only

ROPE = "=relu_lowrank_rotated_reset", "=relu_lowrank_rotated_backward_reset"
ENTRIES = "packed", "=recurrent_attention_history_reset_lengths", *ROPE
BY_TOKEN = "query", "value", "grad_context"


def _alone(inputs: dict[str, Any]) -> dict[str, np.ndarray]:
    """The results and the gradients, from a call of the reference for each document."""
    batch, _, time, _ = inputs["query"].shape
    whole = {name: np.zeros(inputs[name].shape) for name in ("query", "value", "rho")}
    whole |= {"context": np.zeros(inputs["grad_context"].shape), "final": np.zeros(inputs["rho"].shape)}
    for row in range(batch):
        length = inputs.get("lengths", [time] * batch)[row]
        # The first document is the one that the state belongs to. After a reset at 0 it is empty.
        edges = [0, *np.flatnonzero(inputs["reset"][row, :length] if "reset" in inputs else []), length]
        for number, (start, stop) in enumerate(zip(edges, edges[1:], strict=False)):  # noqa: RUF007
            own = {name: inputs[name][row : row + 1, :, start:stop] for name in BY_TOKEN}
            own |= {"decay": inputs["decay"], "rho": None if number else inputs["rho"][row : row + 1]}
            own["grad_rho"] = inputs["grad_rho"][row : row + 1] if number + 2 == len(edges) else None
            context, whole["final"][row] = reference.recurrent_attention(**forward_only(own))
            found = reference.recurrent_attention_backward(**own) | {"context": context}
            for name in ("context", "query", "value"):
                whole[name][row, :, start:stop] = found[name][0]
            whole["rho"][row] += found["rho"][0] * (number == 0)
            whole["decay"] = whole.get("decay", 0) + found["decay"]
    return whole


def _check(trial: Trial, label: str, inputs: dict[str, Any]) -> None:
    """The module against the reference, and that against each document alone."""
    trial.recurrent(label, inputs)
    context, final = reference.recurrent_attention(**forward_only(inputs))
    together = reference.recurrent_attention_backward(**inputs) | {"context": context, "final": final}
    for name, expected in _alone(inputs).items():
        trial.close(f"{label}: the reference's {name}", together[name], expected, 1e-9)


def history(trial: Trial, **packed: Any) -> None:
    inputs = forward_only(trial.recurrent_inputs(2, 6)) | packed
    _, _, states = trial.module.recurrent_attention(**inputs, history=True)
    trial.close("history", states, reference.recurrent_history(**inputs), 2e-5)


def reset(trial: Trial) -> None:
    chunk, decay = trial.chunk, np.resize(np.array([1, 0.99, -0.7], F32), trial.sizes.heads)
    rows = [[0], [chunk - 1, 2 * chunk + 1], [chunk], [5, chunk + 1], []]
    marks = np.array([np.isin(np.arange(2 * chunk + 3), row) for row in rows])
    _check(trial, "edges", trial.recurrent_inputs(*marks.shape) | {"reset": marks, "decay": decay})
    for label, marks in (("every token", np.ones((1, 9), bool)), ("one token", np.array([[True], [False]]))):
        _check(
            trial,
            label,
            trial.recurrent_inputs(len(marks), marks.shape[1], trial.sizes.heads) | {"reset": marks},
        )
    history(trial, reset=np.arange(12).reshape(2, 6) % 4 == 0)


def lengths(trial: Trial) -> None:
    chunk, time = trial.chunk, trial.chunk + 5
    counts, decay = np.array([0, 1, time, chunk, chunk + 1]), np.full(trial.sizes.heads, 0.9, F32)
    inputs = trial.recurrent_inputs(len(counts), time) | {"lengths": counts, "decay": decay}
    is_padding = (np.arange(time) >= counts[:, None])[:, None, :, None]
    inputs |= {name: trial.rounded(np.where(is_padding, np.nan, inputs[name])) for name in BY_TOKEN}
    _check(trial, "NaN in the padding", inputs)
    context, _ = trial.module.recurrent_attention(**forward_only(inputs))
    gradients = trial.module.recurrent_attention_backward(**inputs)
    for name, each in (
        ("context", context),
        ("query's gradient", gradients.query),
        ("value's", gradients.value),
    ):
        trial.holds(f"the padding's {name} is 0", not np.where(is_padding, np.asarray(each), 0).any())
    # Some resets lie in the padding, where they do nothing.
    _check(
        trial,
        "with resets",
        inputs | {"reset": trial.random.random((len(counts), time)) < 3 / time + (np.arange(time) == chunk)},
    )
    history(trial, lengths=np.array([2, 6]), reset=np.arange(12).reshape(2, 6) % 4 == 0)
    short = forward_only(trial.recurrent_inputs(2, 3))
    for wrong, word in (
        ({"lengths": [4, 0]}, "got 4"),
        ({"lengths": [1]}, "shape"),
        ({"reset": np.ones((2, 3))}, "booleans"),
    ):
        trial.refuses(lambda wrong=wrong: trial.module.recurrent_attention(**short, **wrong), *wrong, word)  # type: ignore[misc]


CASES = tuple(Case(run.__name__, run, entries=ENTRIES, shares="packed") for run in (reset, lengths))
