"""What the kernels do to a tile of latents between its matmul and its store."""

import triton
import triton.language as tl

# These work on two 16-bit numbers at once, which Triton would take apart. A zero has the same bits in f16 and
# in bf16, so both are compared as f16.
_PAIRS = "{{ .reg .b32 zero, mask, other; mov.b32 zero, 0; {} }}".format
# $1, but 0 where $2 is zero.
UNLESS_ZERO = tl.constexpr(_PAIRS("set.neu.u32.f16x2 mask, $2, zero; and.b32 $0, $1, mask;"))
# $1, but -0.0 just where $2 is zero.
MARKED = tl.constexpr(_PAIRS(
    "set.neu.u32.f16x2 mask, $1, zero; and.b32 other, $1, mask; "
    "set.eq.u32.f16x2 mask, $2, zero; lop3.b32 $0, mask, 0x80008000, other, 0xCA;"
))  # fmt: skip
# $1, but 0 where $2 is -0.0.
UNLESS_MARKED = tl.constexpr(_PAIRS(
    "set.eq.u32.f16x2 mask, $2, zero; prmt.b32 other, $2, zero, 0xBB99; lop3.b32 $0, $1, mask, other, 0x70;"
))  # fmt: skip


@triton.jit
def _in_pairs(CODE: tl.constexpr, x, by):
    return tl.inline_asm_elementwise(CODE, "=r,r,r", [x.to(by.dtype), by], by.dtype, is_pure=True, pack=2)


@triton.jit
def rounded_now(x, dtype: tl.constexpr):
    """To 16 bits. Each thread shuffles with itself, or LLVM and ptxas would keep the f32 until its use."""
    x = x.to(dtype)
    return tl.inline_asm_elementwise(
        "shfl.sync.bfly.b32 $0, $1, 0, 31, -1;", "=r,r", [x], x.dtype, is_pure=False, pack=2
    )


@triton.jit
def relu(z):
    return tl.maximum(z, 0.0, tl.PropagateNan.ALL)


@triton.jit
def columns_of(tile, PART: tl.constexpr, PARTS: tl.constexpr):
    """One of the tile's equal PARTS. Finishing one at a time leaves registers for what it loads."""
    if PARTS > 1:
        left, right = tile.reshape(tile.shape[0], 2, tile.shape[1] // 2).permute(0, 2, 1).split()
        part = columns_of(left if PART < PARTS // 2 else right, PART % (PARTS // 2), PARTS // 2)
    else:
        part = tile
    return part


@triton.jit
def first_position(position, starts, b, t, T, TOKENS: tl.constexpr, AXIS: tl.constexpr):
    """That of token t. With `starts` it is one for each token of the tile, expanded along AXIS: the position
    that token t would have in that one's document.
    """
    at = tl.load(position + b) + t
    if starts is not None:
        own = tl.expand_dims(t + tl.arange(0, TOKENS), AXIS)
        start = tl.load(starts + b * T + own, own < T, -1)
        at = tl.where(start < 0, at, t - start)
    return at


@triton.jit
def cos_sin(at, offsets, whole, part):
    """For the tokens `offsets` past `at`, and pairs that turn by (whole + part) * 2^-32 for each.

    Within a tile, `part` adds under 2^-24 turns. These instructions are off by under 2^-20.
    """
    phase = at * whole + (at * part).to(tl.int32) + offsets * whole
    angle = phase.to(tl.float32) * (6.283185307179586 / 2**32)
    return tl.inline_asm_elementwise(
        "cos.approx.f32 $0, $2; sin.approx.f32 $1, $2;", "=&r,=&r,r", [angle], (tl.float32, tl.float32),
        is_pure=True, pack=1,
    )  # fmt: skip


@triton.jit
def frequencies(units, rest, n, N: tl.constexpr, C: tl.constexpr):
    """The `whole` and the `part` of each pair among C latents from `n`."""
    pairs = n + 2 * tl.arange(0, C // 2)[None, :]
    return tl.load(units + pairs, pairs < N, 0), tl.load(rest + pairs, pairs < N, 0.0) * 2.0**32


@triton.jit
def rotated(a, at, turns, WAY: tl.constexpr):
    """Rope of a tile with a row for each token from `at`. `turns` are its columns' `frequencies`."""
    cos, sin = cos_sin(at, tl.arange(0, a.shape[0])[:, None], turns[0], turns[1])
    even, odd = a.reshape(a.shape[0], a.shape[1] // 2, 2).split()
    if WAY < 0:
        sin = -sin
    return tl.join(even * cos - odd * sin, odd * cos + even * sin).reshape(a.shape)


@triton.jit
def gate_gradients(grad, gate, gated, rate):
    """dz and the gate's gradient. In 16 bits the second is -0.0 just where the gate is 0."""
    a = gate.to(tl.float32)
    # A division takes several times the instructions.
    inverse = tl.inline_asm_elementwise(
        "rcp.approx.ftz.f32 $0, $1;", "=r,r", [tl.maximum(a, 2.0**-126)], tl.float32, is_pure=True, pack=1
    )
    dz, dgate = grad * a * (1 / (1 - rate)), gated.to(tl.float32) * inverse * grad
    if gate.dtype.primitive_bitwidth == 16:
        dz, dgate = _in_pairs(UNLESS_ZERO, dz, gated), _in_pairs(MARKED, dgate, gate)
    else:
        dz = tl.where(gated == 0, 0.0, dz)
    return dz, dgate


@triton.jit
def through_relu(grad, dgate):
    """The sum of both gradients of `a` where that was not 0, which `dgate` also tells."""
    return _in_pairs(UNLESS_MARKED, grad + dgate.to(tl.float32), dgate)
