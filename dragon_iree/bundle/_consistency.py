"""Checks that a manifest's parts agree with each other."""

from dragon_iree.bundle._entry_points import Sizes, entries_of
from dragon_iree.bundle._manifest import OPS, Manifest


def _check_op(manifest: Manifest, op: str) -> None:
    """Arguments are checked against the sizes, and reach the module as what the entry point lists."""
    known = list(entries_of(op, Sizes(manifest.heads, manifest.embd, manifest.latent, manifest.dtype)))
    first = [tensor.name for tensor in known[0].inputs[:2]]
    inputs = {tensor for each in known for tensor in each.inputs}
    results = {tensor for each in known for tensor in each.results}
    for entry in (each for each in manifest.entries if each.op == op):
        if [tensor.name for tensor in entry.inputs[:2]] != first:
            raise ValueError(f"{entry.name} does not start with {' and '.join(first)}")
        for tensors, allowed in ((entry.inputs, inputs), (entry.results, results)):
            if odd := next((tensor for tensor in tensors if tensor not in allowed), None):
                raise ValueError(f"{entry.name} has {odd}, which does not fit the sizes and the dtype")


def check(manifest: Manifest) -> None:
    """Raises ValueError where they do not."""
    for entry in manifest.entries:
        if not (entry.inputs and entry.results):
            raise ValueError(f"{entry.name} has no inputs or no results")
        for target in manifest.targets:
            if entry.name not in target.dispatches:
                raise ValueError(f"{target.name} has no entry point {entry.name}")
    for op in OPS:
        _check_op(manifest, op)
