"""The room for the chunk states and scores that a layer may save for its backward pass."""

from collections.abc import Collection

CHUNK = 512
NAMES = "states", "scores"


def scores_chunk(embd: int) -> int:
    """The chunk of a call that saves only scores. Past D=256, two chunks take more work than a long one."""
    return CHUNK if embd <= 256 else 2 * CHUNK


def widths(embd: int, latent: int, saved: Collection[str]) -> dict[str, int]:
    """Each is [B,H,T,width], in whole words. The first chunk needs no state, so T / CHUNK are enough."""
    if "states" not in saved:
        return {"scores": scores_chunk(embd)}
    return {"states": -(-latent * embd // (2 * CHUNK)) * 2, "scores": CHUNK}
