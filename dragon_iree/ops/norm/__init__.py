"""LayerNorm, and the residual sum."""
