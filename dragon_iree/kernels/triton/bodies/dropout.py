"""Dropout of a tile of the projection, by the hash of `ops/projection/dropout.py`."""

import triton
import triton.language as tl


@triton.jit
def _stirred(bits):
    bits *= 0x85EBCA6B
    return (bits ^ (bits >> 13)) * 0xC2B2AE35


@triton.jit
def _mixed(number):
    bits = number.to(tl.uint32)
    bits = _stirred(bits ^ (bits >> 16))
    return bits ^ (bits >> 16)


@triton.jit
def dropped(y, lines, latents, first_seed, second_seed, rate):
    """The `lines` and `latents` of [B H T, N] broadcast to the shape of `y`."""
    least = (rate * 2.0**24).to(tl.uint32)
    if least > 0:
        bits = _stirred(_mixed(lines + first_seed) ^ _mixed(latents + second_seed))
        y = tl.where(bits > (least << 8) - 1, y * (1 / (1 - rate)), 0.0)
    return y
