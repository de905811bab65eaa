"""The room for the chunk states and scores that a layer may save for its backward pass."""

CHUNK = 512
NAMES = "states", "scores"


def widths(embd: int, latent: int) -> dict[str, int]:
    """Each is [B,H,T,width], in whole words. The first chunk needs no state, so T / CHUNK are enough."""
    return {"states": -(-latent * embd // (2 * CHUNK)) * 2, "scores": CHUNK}
