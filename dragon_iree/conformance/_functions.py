"""Checks a compiled function against the test vectors in its bundle."""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dragon_iree.bundle import Bundle, Entry, _examples
from dragon_iree.bundle._entry_points import forward_of
from dragon_iree.conformance._probe import Probe
from dragon_iree.conformance._report import Outcome, Verdicts
from dragon_iree.reference import Verdict, judge


def _judge(probe: Probe, entry: Entry, forward: Entry, example: _examples.Example) -> Verdicts:
    inputs, verdicts = example.inputs(entry), []
    if forward != entry and len(inputs) < len(entry.inputs):
        inputs = {
            name: np.asarray(each) for name, each in probe(forward, example.inputs(forward)).items()
        } | inputs
    states = tuple(tensor.name for tensor in entry.results if tensor in entry.inputs)
    for inplace in dict.fromkeys(((), states)):
        for name, result in probe(entry, inputs, inplace).items():
            if name not in example.samples:
                continue
            whole, right = np.asarray(result), [example.samples[name], example.alternatives.get(name)]
            limit, sample = 0.0 if whole.dtype.kind == "i" else example.tolerance, _examples.sample(whole)
            verdict = min(
                judge(sample, each, head_axis=None, tolerance=limit) for each in right if each is not None
            )
            verdict = verdict if np.isfinite(whole).all() else Verdict(np.inf, limit)
            verdicts.append((f"{name}, in place" if inplace else name, verdict))
    return verdicts


def check(opened: Bundle, probe: Probe, entry: Entry, row: Outcome) -> Iterator[Outcome]:
    files = {file.name: file for file in opened.manifest.checks}
    names = list(
        itertools.takewhile(files.__contains__, (_examples.file_name(entry, n) for n in itertools.count()))
    )
    if not names:
        yield replace(
            row, case=entry.name, detail="the bundle has no test vectors; build it without --modules-only"
        )
    named = {each.name: each for each in opened.manifest.entries}
    forward = named.get(forward_of(entry.name), entry)
    for name in names:
        example = _examples.Example.from_bytes(opened.content(files[name]))
        sizes = {"B": example.batch, "T": example.time}
        free = [
            f"{letter}={size}"
            for letter, size in sizes.items()
            if any(letter in each.shape for each in entry.inputs)
        ]
        case = ", ".join(filter(None, (entry.name, " ".join(free))))
        yield replace(row, case=case).after(functools.partial(_judge, probe, entry, forward, example))
