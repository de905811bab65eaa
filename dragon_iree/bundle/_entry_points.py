"""The built-in entry points. The compiler builds from this table, and every caller selects by it.

An op has several variants, so that an absent state or an unwanted gradient costs nothing. They are listed
from the least work to the most, and a call takes the first that covers it. An option adds its suffix and
its inputs to any variant, so that a call without it does no work for it.
"""

import functools
import itertools
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dragon_iree._core import residuals
from dragon_iree._core.errors import DragonError
from dragon_iree.bundle._manifest import FUNCTION, OPS, Entry, Tensor

# What an input is throughout, where a call leaves it out.
NEUTRAL = {"rho": 0.0, "grad_rho": 0.0, "grad_context": 0.0, "bias": 0.0, "mask": 1.0, "decay": 1.0}
NEUTRAL |= {"starts": -1, "lengths": 2**31 - 1}
# Each tensor's type. `own` is the bundle's dtype, and X is H in an entry point `_per_head`, and otherwise 1.
TYPES = {
    "x value": "own B X T D",
    "y grad query gate grad_query a ay": "own B H T N",
    "context grad_context": "own B H T D",
    "merged": "own B 1 T D",
    "states": "own B H T states",
    "scores": "own B H T scores",
    "weight encoder encoder_v decoder": "own H D N",
    "rho grad_rho": "f32 B H N D",
    "history": "f32 B H T N D",
    "bias": "f32 H N",
    "threshold threshold_v rate eps centred": "f32",
    "gamma beta": "f32 D",
    "mask rest": "f32 N",
    "decay": "f32 H",
    "position lengths": "i32 B",
    "starts": "i32 B T",
    "units": "i32 N",
    "seed": "i32 2",
}
MATRICES, ROPE, SAVED = "encoder encoder_v decoder", "position units rest", "context ay merged"
# Their contents are each target's own. A backward entry point takes them from its forward one.
CHUNKS = " ".join(residuals.NAMES)
# With these, a layer's backward pass need not make its first projection again.
LATENTS = "a query"


class Sizes(NamedTuple):
    heads: int
    embd: int
    latent: int
    dtype: str


class Variant(NamedTuple):
    """A gradient has the name of its input."""

    suffix: str
    results: str
    without: str = ""
    one_token: bool = False


class Option(NamedTuple):
    suffix: str
    inputs: str = ""
    without: str = ""
    # The inputs whose gradients a backward entry point then gives too.
    learned: str = ""
    # The input whose gradient it then leaves out.
    frozen: str = ""


# An entry point has at most one of each tuple.
RESET, LENGTHS = (Option("_reset", "starts"),), (Option("_lengths", "lengths"),)
LAYER_OPTIONS = (
    (Option("_no_rope", without=ROPE),),
    (Option("_options", "decay threshold threshold_v mask"),),
    (Option("_norm", "eps centred"), Option("_learned_norm", "eps centred gamma beta", learned="gamma beta")),
    RESET,
    LENGTHS,
)
FROZEN = tuple((Option(f"_frozen_{name}", frozen=name),) for name in MATRICES.split())
# What `entries` means by "packed": they cover every call of the attention with `reset` or `lengths`.
PACKED = "recurrent_attention_reset_lengths", "recurrent_attention_backward_reset_lengths"


@dataclass(frozen=True)
class Op:
    inputs: str
    variants: tuple[Variant, ...]
    # What `entries` picks it by, if not by its own name.
    group: str = ""
    per_head: bool = True
    # Those that are not as TYPES has them.
    types: dict[str, str] = field(default_factory=dict)
    options: tuple[tuple[Option, ...], ...] = ()


def _gradients(more: str = "") -> tuple[Variant, ...]:
    wanted = {"_x": "x", "_weight_bias": "weight bias", "_x_weight": "x weight", "": "x weight bias"}
    return tuple(Variant(suffix, f"{names} {more}") for suffix, names in wanted.items())


RELU, RESIDUAL_STREAM = "bias threshold mask", {"x grad": "f32 B 1 T D"}
SPECIFICATION = {
    "relu_lowrank": Op(f"x weight {RELU}", (Variant("", "y"),)),
    "relu_lowrank_backward": Op(f"x weight grad {RELU}", _gradients()),
    "recurrent_attention": Op("query value rho decay", (
        Variant("_step", "context rho", one_token=True),
        Variant("_stateless", "context", without="rho"),
        Variant("_no_final", "context"),
        Variant("_from_zero", "context rho", without="rho"),
        Variant("", "context rho"),
        Variant("_stateless_scores", "context scores", without="rho"),
        Variant("_scores", "context rho scores"),
        Variant("_history", "history"),
    ), options=(RESET, LENGTHS)),
    "recurrent_attention_backward": Op("query value grad_context rho decay grad_rho scores", (
        Variant("_stateless", "query value", without="rho grad_rho scores"),
        Variant("_query_value", "query value", without="grad_rho scores"),
        Variant("_no_grad_rho", "query value rho decay", without="grad_rho scores"),
        Variant("", "query value rho decay", without="scores"),
        Variant("_stateless_scores", "query value", without="rho grad_rho"),
        Variant("_scores", "query value", without="grad_rho"),
    ), options=(RESET, LENGTHS)),
    "relu_lowrank_gated": Op(f"x weight gate {RELU}", (Variant("", "y"),), "fused"),
    "relu_lowrank_gated_backward": Op(
        f"x weight gate grad {RELU}", (Variant("_gate", "gate"), *_gradients("gate")), "fused"
    ),
    "relu_lowrank_rotated": Op(
        f"x weight {RELU} {ROPE}", (Variant("", "y query"),), "fused", options=(RESET,)
    ),
    "relu_lowrank_rotated_backward": Op(
        f"x weight y grad grad_query mask {ROPE}", _gradients(), "fused", options=(RESET,)
    ),
    "merge_heads": Op("y weight", (Variant("", "x"),), "fused", per_head=False),
    "merge_heads_backward": Op("y weight grad", (
        Variant("_y", "y"),
        Variant("_weight", "weight"),
        Variant("", "y weight"),
    ), "fused", per_head=False, types={"grad": "own B 1 T D"}),
    "layer": Op(f"x {MATRICES} seed rate {ROPE} rho", (
        Variant("_stateless", f"x {SAVED}", without="rho"),
        Variant("_scores", f"x {SAVED} scores", without="rho"),
        Variant("_keeping", f"x {SAVED} {CHUNKS}", without="rho"),
        Variant("_latents", f"x {SAVED} scores {LATENTS}", without="rho"),
        Variant("", f"x {SAVED} rho"),
    ), "layer", per_head=False, types=RESIDUAL_STREAM, options=LAYER_OPTIONS),
    "layer_backward": Op(f"x {MATRICES} {SAVED} {CHUNKS} {LATENTS} grad seed rate {ROPE} rho", (
        Variant("_stateless", f"x {MATRICES}", without=f"{CHUNKS} {LATENTS} seed rho"),
        Variant("_scores", f"x {MATRICES}", without=f"states {LATENTS} seed rho"),
        Variant("_keeping", f"x {MATRICES}", without=f"{LATENTS} seed rho"),
        Variant("_latents", f"x {MATRICES}", without="states seed rho"),
        Variant("", f"x {MATRICES}", without=f"{CHUNKS} {LATENTS} seed"),
        Variant("_rho", f"x {MATRICES} rho", without=f"{CHUNKS} {LATENTS} seed"),
        Variant("_recompute_stateless", f"x {MATRICES}", without=f"ay {CHUNKS} {LATENTS} rho"),
        Variant("_recompute_scores", f"x {MATRICES}", without=f"ay states {LATENTS} rho"),
        Variant("_recompute", f"x {MATRICES} rho", without=f"ay {CHUNKS} {LATENTS}"),
    ), "layer", per_head=False, types=RESIDUAL_STREAM, options=(*LAYER_OPTIONS, *FROZEN)),
}  # fmt: skip


def entries_of(name: str, sizes: Sizes, *, with_options: bool = True) -> Iterator[Entry]:
    """An op's entry points. Where N is odd, none has rope."""
    op, (heads, embd, latent, dtype) = SPECIFICATION[name], sizes
    types = {each: text.split() for names, text in (TYPES | op.types).items() for each in names.split()}
    letters: dict[str, Any] = {"H": heads, "D": embd, "N": latent, "B": "B", "1": 1, "2": 2}

    @functools.cache
    def tensor(name: str, is_result: bool, x_heads: int, one_token: bool, chunks: tuple[str, ...]) -> Tensor:
        (element, *shape), known = types[name], letters | {"X": x_heads, "T": 1 if one_token else "T"}
        known |= residuals.widths(embd, latent, chunks)
        # A weight's gradient is not rounded.
        own = "f32" if is_result and "B" not in shape else dtype
        return Tensor(name, own if element == "own" else element, tuple(map(known.__getitem__, shape)))

    # An option adds work, unless it freezes a weight.
    choices = itertools.product(
        *(
            (*each, Option("")) if each[0].frozen else (Option(""), *each)
            for each in op.options * with_options
        )
    )
    all_heads = sorted({1, heads if op.per_head else 1})
    for options, x_heads, variant in itertools.product(choices, all_heads, op.variants):
        suffixes, added, removed, learned, frozen = (
            " ".join(each).split() for each in zip(Option(""), *options, strict=True)
        )
        inputs = [each for each in op.inputs.split() + added if each not in variant.without.split() + removed]
        # An op that passes its scores from one pass to the other is for PyTorch, and not for the runtime.
        saves = not op.group and variant.suffix.endswith("_scores")
        if (latent % 2 and "units" in inputs) or ((variant.one_token or saves) and suffixes):
            continue
        # Without rope the query is `a`, and one array cannot be two results.
        if variant.suffix == "_latents" and "units" not in inputs:
            continue
        results = [
            each for each in variant.results.split() + learned * ("grad" in inputs) if each not in frozen
        ]
        chunks = tuple(each for each in residuals.NAMES if each in inputs + results)
        yield Entry(
            "".join([name, variant.suffix, *suffixes, "_per_head" * (x_heads > 1)]),
            FUNCTION if op.group or saves else name,
            tuple(tensor(each, False, x_heads, variant.one_token, chunks) for each in inputs),
            tuple(tensor(each, True, x_heads, variant.one_token, chunks) for each in results),
        )


def forward_of(name: str) -> str:
    """The forward entry point whose results a backward one takes."""
    return name.replace("_backward", "").replace("_recompute", "").partition("_frozen")[0]


def picked(sizes: Sizes, names: Collection[str] | None) -> list[tuple[str, Entry]]:
    """The entry points that `build`'s `entries` names, each after its op."""
    wanted = {*OPS, "packed"} if names is None else set(names)
    plain = {entry.name for name in SPECIFICATION for entry in entries_of(name, sizes, with_options=False)}
    every = [(name, entry) for name in SPECIFICATION for entry in entries_of(name, sizes)]

    def keys(op: str, entry: Entry) -> set[str]:
        if entry.name in plain and (SPECIFICATION[op].group or entry.op != FUNCTION):
            return {"all", SPECIFICATION[op].group or op, f"={entry.name}"}
        return {f"={entry.name}", *(("all", "packed") if entry.name.startswith(PACKED) else ())}

    if (unknown := wanted.difference(*(keys(*each) for each in every))) or not wanted:
        got = ", ".join(sorted(map(repr, unknown))) or "none"
        raise DragonError(
            f"entries: got {got}, needs some of {', '.join(OPS)}, packed, fused, layer (for an even N) "
            "or all, or '=' and one entry point"
        )
    # Nothing else writes their CHUNKS.
    wanted |= {
        f"={forward_of(entry.name)}"
        for _, entry in every
        if f"={entry.name}" in wanted and any(each.name == "scores" for each in entry.inputs)
    }
    return [each for each in every if wanted & keys(*each)]


def covers(entry: Entry, heads: int, time: int, given: Collection[str], wanted: Collection[str]) -> bool:
    """Whether it can serve a call whose `x` or `value` has so many heads and tokens."""
    inputs = {tensor.name: tensor.shape for tensor in entry.inputs}
    leading = inputs.get("x") or inputs.get("value")
    return (
        (leading is None or (leading[1] == heads and leading[2] in ("T", time)))
        and set(given) <= inputs.keys() <= {*given, *NEUTRAL}
        and set(wanted) <= {tensor.name for tensor in entry.results}
    )
