"""Checks that a manifest's parts agree with each other."""

from typing import Any

from dragon_iree.bundle._manifest import OPS, Entry, Manifest


def _check_entry(manifest: Manifest, entry: Entry) -> None:
    """Arguments are checked against the sizes, and reach the module as what the entry point lists."""
    if entry.op not in OPS:
        return
    heads, embd, latent = manifest.heads, manifest.embd, manifest.latent

    def per_token(counts: tuple[int, ...], width: int) -> tuple[str, list[Any]]:
        return manifest.dtype, [("B", count, time, width) for count in counts for time in ("T", 1)]

    known = {
        **dict.fromkeys(("x", "value"), per_token((1, heads), embd)),
        **dict.fromkeys(("y", "grad", "query"), per_token((heads,), latent)),
        **dict.fromkeys(("context", "grad_context"), per_token((heads,), embd)),
        **dict.fromkeys(("rho", "grad_rho"), ("f32", [("B", heads, latent, embd)])),
        "history": ("f32", [("B", heads, "T", latent, embd)]),
        "weight": (manifest.dtype, [(heads, embd, latent)]),
        "bias": ("f32", [(heads, latent)]),
        "threshold": ("f32", [()]),
        "mask": ("f32", [(latent,)]),
        "decay": ("f32", [(heads,)]),
    }
    first = ["x", "weight"] if entry.op.startswith("relu_lowrank") else ["query", "value"]
    if [tensor.name for tensor in entry.inputs[:2]] != first:
        raise ValueError(f"{entry.name} does not start with {' and '.join(first)}")
    for tensors, special in ((entry.inputs, {}), (entry.results, {"weight": "f32"})):
        for tensor in tensors:
            dtype, shapes = known.get(tensor.name, ("", []))
            if tensor.dtype != special.get(tensor.name, dtype) or tensor.shape not in shapes:
                raise ValueError(f"{entry.name} has {tensor}, which does not fit the sizes and the dtype")


def check(manifest: Manifest) -> None:
    """Raises ValueError where they do not."""
    for entry in manifest.entries:
        if not (entry.inputs and entry.results):
            raise ValueError(f"{entry.name} has no inputs or no results")
        _check_entry(manifest, entry)
        for target in manifest.targets:
            if entry.name not in target.dispatches:
                raise ValueError(f"{target.name} has no entry point {entry.name}")
