"""What each key of a saved config means, whichever project wrote it.

A reader takes a key's value, and gives settings: fields of `BDHConfig`, or a few more that `checkpoint`
reads, such as "window" and "tokenizer".
It raises ValueError or TypeError for a value that it cannot take.
"""

import math
import operator
import re
from collections.abc import Callable
from typing import Any

Settings = dict[str, Any]
Reader = Callable[[Any], Settings]


class Unimplemented(Exception):
    """The key changes the mathematics in a way that we lack. Its argument is what we have."""


def _whole(value: Any, least: int = 1) -> int:
    # The metadata of a safetensors file is all text.
    number = int(value) if isinstance(value, str) or (type(value) is float and value % 1 == 0) else value
    if isinstance(number, bool) or operator.index(number) < least:
        raise ValueError(f"needs a whole number of at least {least}")
    return operator.index(number)


def _flag(value: Any) -> bool:
    if (text := str(value).lower()) not in ("true", "false", "1", "0"):
        raise ValueError("needs true or false")
    return text in ("true", "1")


def _as(setting: str, convert: Callable[[Any], Any]) -> Reader:
    return lambda value: {setting: convert(value)}


def _choice(choices: dict[Any, Settings], tag: str = "type") -> Reader:
    """The value may also be an object, which holds the choice under `tag`."""

    def read(value: Any) -> Settings:
        chosen = value.get(tag, next(iter(choices))) if isinstance(value, dict) else value
        for choice, settings in choices.items():
            if chosen == choice or str(chosen).lower() == str(choice).lower():
                return settings
        raise Unimplemented(" or ".join(str(each).lower() for each in choices))

    return read


def _only(*plain: Any, tag: str = "type") -> Reader:
    return _choice({each: {} for each in plain}, tag)


def _off(value: Any) -> Settings:
    """A feature that is an object with `enabled`, a flag, or a number."""
    if isinstance(value, dict) and value and "enabled" not in value:
        raise Unimplemented("a model without it")
    return _choice({False: {}, "0": {}, "0.0": {}, "none": {}}, "enabled")(value)


def _named_model(value: Any) -> Settings:
    """A run's own name for its BDH says nothing."""
    is_other = re.fullmatch(r"bdh-(linear|prime)|transformer|gpt.*", str(value), re.IGNORECASE)
    return _only("bdh")(value) if is_other else {}


def _normalization(value: Any) -> Settings:
    kinds = {"layer_norm": {"norm": "layer"}, "rms_norm": {"norm": "rms"}, "rmsnorm": {"norm": "rms"}}
    eps = value.get("eps") if isinstance(value, dict) else None
    return _choice(kinds, "kind")(value) | ({} if eps is None else {"norm_eps": float(eps)})


def _initialization(value: Any) -> Settings:
    """Burn's firing targets replace `relu_threshold`."""
    targets = (value.get("firing_targets") if isinstance(value, dict) else None) or {}
    try:
        _only("disabled", "explicit_thresholds", tag="kind")(targets)
    except Unimplemented as error:
        raise Unimplemented(f"a firing_targets.kind of {error}") from None
    if targets.get("kind") != "explicit_thresholds":
        return {}
    return {"threshold": tuple(float(targets.get(name, 0)) for name in ("x_threshold", "y_threshold"))}


def _each(names: str, reader: Reader) -> dict[str, Reader]:
    return dict.fromkeys(names.split(), reader)


# Where two keys give one setting, the first in this table wins.
KEYS: dict[str, Reader] = {
    **_each("n_layer n_layers num_layers layers num_hidden_layers", _as("layers", _whole)),
    **_each("n_head num_attention_heads", _as("heads", _whole)),
    **_each("n_embd hidden_size", _as("embd", _whole)),
    "vocab_size": _as("vocabulary", _whole),
    **_each(
        "block_size max_position_embeddings context_length n_ctx n_positions max_seq_len",
        _as("context", lambda value: _whole(value, 2)),
    ),
    "attn_window": lambda value: {"window": _whole(value, 2)} if _whole(value, 0) else {},
    "dropout": _as("dropout", float),
    **_each("tie_word_embeddings tie_input_output_embeddings", _as("tied_head", _flag)),
    "rotary_embedding": _choice(
        {"alibi": {"rope": False, "decay": "alibi"}, "rope": {"rope": True, "decay": 1.0}}
    ),
    "use_rope": _as("rope", _flag),
    "rope_theta": _as("rope_theta", float),
    "alibi_slope": lambda value: {"decay": math.exp(-float(value))} if float(value) > 0 else {},
    "initialization": _initialization,
    "relu_threshold": _as("threshold", float),
    "normalization": _normalization,
    **_each("layer_norm_eps layer_norm_epsilon", _as("norm_eps", float)),
    **_each("tokenizer tokenizer_type", _as("tokenizer", lambda value: value)),
    "latent_token_id": _as("latent_token", _whole),
    "tokenizer_path": _as("tokenizer_path", str),
    **_each("arch model", _named_model),
    # The Hugging Face port ties its head unless it says otherwise, and its 256 tokens are not plain bytes.
    "model_type": lambda value: _named_model(value) | {"tied_by_default": value == "bdh"},
    "sequence_kernel": _only("linear_attention", tag="memory_system"),
    "residual_connector": _only("vanilla"),
    "language_head": _only("standard_token_classification"),
    "rollout_fast_steps_per_slow_step": _only(1),
    **_each(
        "k_sparse_ratio per_layer_weights diff_attn per_head_v forget_mode use_abs_pos "
        "y_neuron_recurrence clocked_slow_memory summary_memory hierarchical_dragon latent_reasoning "
        "latent_fanout_schedule random_scaffold mhc attention_residual block_attention_residual",
        _off,
    ),
}
# These leave the logits alone, or say what the tensors say.
HARMLESS = re.compile(
    r"""mlp_internal_dim_multiplier|latent_total|fused_\w+|no_bptt|sliding_window|run_name|use_cache
    |(bos|eos|pad|unk)_token_id|tokenizer_vocab_size|architectures|auto_map|(torch_)?dtype|transformers_version
    |initializer_range|_name_or_path|attn_implementation|lr|learning_rate|weight_decay|batch_size|max_iters|seed
    |device|compile""",
    re.VERBOSE,
)
