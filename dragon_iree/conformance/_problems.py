"""Seeded inputs for every entry point of an op, and what the float64 reference makes of them."""

import functools
from typing import Any, NamedTuple

import numpy as np

from dragon_iree import reference
from dragon_iree._core.dtypes import F32
from dragon_iree.bundle import Entry
from dragon_iree.conformance._trial import Trial, clear_of_gate, forward_only
from dragon_iree.reference._judge import FEW_ELEMENTS
from dragon_iree.runtime._arguments import document_starts

COLUMNS = 4


class Expected(NamedTuple):
    values: np.ndarray
    # The sums of the squared terms, where the accuracy rule asks for them.
    terms: np.ndarray | None = None


class Lowrank:
    """Its mask has a dead block wider than any tile, where N has room for one."""

    def __init__(self, trial: Trial, batch: int, time: int, x_heads: int) -> None:
        _, embd, latent = trial.sizes
        inputs = trial.lowrank_inputs(batch, time, x_heads)
        mask = trial.random.choice(np.array([1, 1, 1, 0.5, 0], F32), latent)
        mask[latent // 2 : latent // 2 + min(latent // 4, 600)], mask[[0, -1]] = 0, 1
        weight = trial.rounded(inputs["weight"].astype(F32) / embd**0.5)
        self._inputs = clear_of_gate(inputs | {"weight": weight, "mask": mask})
        self.inputs = self._inputs | {"threshold": np.array(inputs["threshold"], F32)}

    @functools.cached_property
    def _results(self) -> dict[str, np.ndarray]:
        y = reference.relu_lowrank(**forward_only(self._inputs))
        return {"y": y, **reference.relu_lowrank_backward(**self._inputs)}

    def expected(self, entry: Entry, name: str) -> Expected:
        values = self._results[name]
        has_few = values.size < FEW_ELEMENTS * len(self._inputs["weight"])
        return Expected(values, reference.relu_lowrank_terms(**self._inputs)[name] if has_few else None)


class Recurrent:
    """The reference loop would take many minutes at a real model's sizes, so it runs on a few columns.

    The op is linear along D. Each of the D columns that the device gets is one of the few times a random one
    of 1, 2 and 4, with a random sign. That is exact in every dtype, so the few give each result in full.
    """

    def __init__(self, trial: Trial, batch: int, time: int, x_heads: int, decay: np.ndarray) -> None:
        heads, embd, latent = trial.sizes
        random, few = trial.random, min(COLUMNS, embd)
        self._source = random.permutation(np.arange(embd) % few)
        self._forward = self._factors(random)
        # Sums along D count each of the few this many times. Near 0, that would ask for digits that cancel.
        while True:
            self._backward = self._factors(random)
            products = self._forward * self._backward
            self._counts = np.bincount(self._source, products)
            if (self._counts**2 >= np.bincount(self._source, products**2) / 4).all():
                break
        # These scales keep every result within f16's range.
        size = embd**-0.25 / 4
        self._few = {
            "query": trial.rounded(trial.normal(batch, heads, time, latent) * latent**-0.25),
            "value": trial.rounded(trial.normal(batch, x_heads, time, few) * size),
            "grad_context": trial.rounded(trial.normal(batch, heads, time, few) * size),
            "rho": trial.normal(batch, heads, latent, few) * F32.type(size),
            "decay": decay,
            "grad_rho": trial.normal(batch, heads, latent, few) * F32.type(size),
        }
        self.inputs = {
            name: array
            if name in ("query", "decay")
            else self._widen(array, self._backward if name.startswith("grad") else self._forward)
            for name, array in self._few.items()
        }
        reset, lengths = (
            random.random((batch, time)) < 2 / time,
            np.resize([time - time // 32, time // 2], batch),
        )
        self._few |= {"reset": reset, "lengths": lengths}
        self.inputs |= {"starts": document_starts(reset, batch, time), "lengths": lengths}
        self._known: dict[Any, Any] = {}

    def _factors(self, random: np.random.Generator) -> np.ndarray:
        return random.choice(np.array([1, -1, 2, -2, 4, -4], np.float64), len(self._source))

    def _widen(self, array: np.ndarray, factors: np.ndarray) -> np.ndarray:
        wide = array.take(self._source, -1)
        wide *= factors.astype(array.dtype)
        return wide

    def _reference(self, function: Any, entry: Entry) -> Any:
        """Entry points with the same inputs share the answer."""
        key = function, tuple("reset" if each.name == "starts" else each.name for each in entry.inputs)
        if key not in self._known:
            given = {name: self._few[name] for name in key[1]}
            if function is reference.recurrent_attention_terms:
                given["grad_context"] = self._few["grad_context"]
            for name in given.keys() & {"grad_context", "grad_rho"}:
                given[name] = given[name].astype(np.float64) * self._counts
            self._known[key] = function(**given)
        return self._known[key]

    def expected(self, entry: Entry, name: str) -> Expected:
        if name == "history":
            return Expected(self._widen(self._reference(reference.recurrent_history, entry), self._forward))
        if entry.op == "recurrent_attention":
            values = self._reference(reference.recurrent_attention, entry)[name == "rho"]
            term, factors = "final" if name == "rho" else name, self._forward
        else:
            values = self._reference(reference.recurrent_attention_backward, entry)[name]
            term, factors = name, self._backward / self._counts[self._source]
        terms = None
        if name == "decay" or values.size < FEW_ELEMENTS * len(self._few["decay"]):
            terms = self._reference(reference.recurrent_attention_terms, entry)[term]
        if name in ("query", "decay"):
            return Expected(values, terms)
        return Expected(
            self._widen(values, factors), None if terms is None else self._widen(terms, factors**2)
        )
