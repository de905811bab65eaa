"""The float64 loops that every result is judged by, and the rule that judges it."""

from dragon_iree.reference._attention import (
    recurrent_attention,
    recurrent_attention_backward,
    recurrent_attention_terms,
    recurrent_history,
)
from dragon_iree.reference._judge import Verdict, judge
from dragon_iree.reference._layer import layer, layer_backward, logits
from dragon_iree.reference._projection import (
    clear_of_gate,
    relu_lowrank,
    relu_lowrank_backward,
    relu_lowrank_terms,
)

__all__ = [
    "Verdict",
    "clear_of_gate",
    "judge",
    "layer",
    "layer_backward",
    "logits",
    "recurrent_attention",
    "recurrent_attention_backward",
    "recurrent_attention_terms",
    "recurrent_history",
    "relu_lowrank",
    "relu_lowrank_backward",
    "relu_lowrank_terms",
]
