"""What the manifest of a whole model must hold."""

from dataclasses import replace
from typing import Any

from dragon_iree.bundle._manifest import FUNCTION, Entry, Manifest, Tensor


def _count(manifest: Manifest, name: str, least: int) -> int:
    count = manifest.metadata.get(name)
    if type(count) is not int or count < least:
        raise ValueError(f"its {name} is {count!r}, and needs to be a whole number of at least {least}")
    return count


def _with_tail(manifest: Manifest, fold: Entry, state: list[Tensor], vocabulary: int) -> dict[str, Any]:
    """The inputs and the results of the two entry points that have a tail."""
    position, *rhos = (each for each in state if each.name != "scale")
    (_, heads, latent, embd), filled = rhos[0].shape, Tensor("filled", "i32", ("B",))
    match {each.name: each.shape for each in fold.inputs}:
        case {"values": (_, _, int(room), _)}:
            shapes = {"queries": ("B", heads, room, latent), "values": ("B", 1, room, embd)}
        case _:
            raise ValueError("fold_tail needs the values of a tail")
    tail = [Tensor(name, manifest.dtype, shape) for name, shape in shapes.items()]
    tails = [replace(each, name=f"{each.name}.{layer}") for each in tail for layer in range(len(rhos))]
    tokens, logits = Tensor("tokens", "i32", ("B", "T")), Tensor("logits", "f32", ("B", "T", vocabulary))
    rho = replace(rhos[0], name="rho")
    return {
        "decode_tail": ([tokens, filled, *state, *tails], [logits, position, *tails]),
        "fold_tail": ([rho, *tail, filled, *state[1 + len(rhos) :]], [rho]),
    }


def checked(manifest: Manifest) -> Manifest:
    """Raises ValueError where the entry points are not a model's. Older bundles have the vocabulary as D."""
    layers, vocabulary = _count(manifest, "layers", 1), _count(manifest, "vocabulary", 1)
    for name, least in (("context", 2), ("window", 2), ("end", 0)):
        if manifest.metadata.get(name) is not None:
            _count(manifest, name, least)
    entries = {entry.name: entry for entry in manifest.entries if entry.op == FUNCTION}
    has_tail = {"decode_tail", "fold_tail"} <= entries.keys()
    later = {"prefill_last", "activations", "sample", *["decode_tail", "fold_tail"] * has_tail}
    if entries.keys() - later != {"prefill", "decode"} or manifest.weights is None:
        raise ValueError("a model needs its weights, and the functions prefill and decode")
    if any(target.dispatches.keys() != entries.keys() for target in manifest.targets):
        raise ValueError("its functions are not those of its modules")
    given = {tensor.name: tensor for tensor in entries["prefill"].inputs}
    match given.get("rho.0"):
        case Tensor(_, "f32" | "bf16", ("B", int(heads), int(latent), int(embd))) if layers <= len(given):
            state = [replace(given["rho.0"], name=f"rho.{layer}") for layer in range(layers)]
        case _:
            raise ValueError(f"prefill needs a rho of [B,H,N,D] for each of its {layers} layers")
    state = [
        Tensor("position", "i32", ("B",)),
        *state,
        *[Tensor("scale", "f32", ("B", heads))] * ("scale" in given),
    ]
    signatures = {
        name: (
            [Tensor("tokens", "i32", ("B", time)), *state],
            [Tensor("logits", "f32", ("B", kept, vocabulary)), *state],
        )
        for name, time, kept in (("prefill", "T", "T"), ("prefill_last", "T", 1), ("decode", 1, 1))
    }
    x = Tensor("x", "f32", ("B", 1, "T", embd))
    signatures["activations"] = (
        [Tensor("tokens", "i32", ("B", "T")), x, Tensor("layer", "i32", ())],
        [x, *(Tensor(name, manifest.dtype, ("B", heads, "T", latent)) for name in ("a", "ay"))],
    )
    signatures["sample"] = (
        [Tensor("logits", "f32", ("B", 1, vocabulary)), Tensor("settings", "f32", ("B", 5))],
        [Tensor("tokens", "i32", ("B", 1))],
    )
    if has_tail:
        signatures |= _with_tail(manifest, entries["fold_tail"], state, vocabulary)
    for name, entry in entries.items():
        for found, wanted in zip((entry.inputs, entry.results), signatures[name], strict=True):
            if len(found) != len(wanted) or set(found) != set(wanted):
                odd = ", ".join(sorted(map(str, set(found) ^ set(wanted)))) or "a tensor twice"
                raise ValueError(f"{name} differs from a model's in {odd}")
    return replace(manifest, heads=heads, embd=embd, latent=latent)
