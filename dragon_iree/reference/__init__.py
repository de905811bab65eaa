"""The float64 loops that every result is judged by, and the rule that judges it."""

from dragon_iree.reference._accuracy import Verdict, judge
from dragon_iree.reference._lowrank import (
    clear_of_gate,
    relu_lowrank,
    relu_lowrank_backward,
    relu_lowrank_terms,
)
from dragon_iree.reference._recurrent import (
    recurrent_attention,
    recurrent_attention_backward,
    recurrent_attention_terms,
    recurrent_history,
)

__all__ = [
    "Verdict",
    "clear_of_gate",
    "judge",
    "recurrent_attention",
    "recurrent_attention_backward",
    "recurrent_attention_terms",
    "recurrent_history",
    "relu_lowrank",
    "relu_lowrank_backward",
    "relu_lowrank_terms",
]
