"""Reads and writes R x C tiles of a stack of matrices. Reads past a matrix's edge give zeros."""

import triton
import triton.language as tl

# It became public in Triton 3.8.
aggregate = getattr(triton, "aggregate", None) or tl.core._aggregate


@aggregate
class Tiles:
    source: tl.core.base_value  # a pointer, or with TMA a descriptor for Hopper's copy engine
    rows: tl.tensor
    RAGGED: tl.constexpr
    COLUMNS: tl.constexpr
    R: tl.constexpr
    C: tl.constexpr
    TMA: tl.constexpr
    # C, or the width of the tile that these are parts of.
    TILE: tl.constexpr

    @triton.constexpr_function
    def __init__(self, source, rows, RAGGED, COLUMNS, R, C, TMA, TILE):
        self.source, self.rows, self.RAGGED = source, rows, tl.constexpr(RAGGED)
        self.COLUMNS, self.R, self.C, self.TMA, self.TILE = map(tl.constexpr, (COLUMNS, R, C, TMA, TILE))

    @triton.jit
    def _window(self, index, row, column):
        r, c = tl.arange(0, self.R)[:, None], tl.arange(0, self.C)[None, :]
        # Only the tile's corner needs 64 bits.
        corner = (tl.cast(index, tl.int64) * self.rows + row) * self.COLUMNS + column
        inside = tl.full((self.R, self.C), True, tl.int1)
        if self.RAGGED:
            inside &= r < self.rows - row
        if self.COLUMNS % self.TILE != 0:
            inside &= c < self.COLUMNS - column
        return self.source + corner + (r * self.COLUMNS + c), inside

    @triton.jit
    def load(self, index, row, column):
        if self.TMA:
            tile = self.source.load([index, row, column]).reshape(self.R, self.C)
        else:
            pointers, inside = self._window(index, row, column)
            tile = tl.load(pointers, inside, 0.0)
        return tile

    @triton.jit
    def load_transposed(self, index, row, column):
        """Before Hopper, Triton copies no left operand ahead if a transpose follows its load."""
        if self.TMA or self.source.dtype.element_ty.primitive_bitwidth != 16:
            tile = self.load(index, row, column).T
        else:
            pointers, inside = self._window(index, row, column)
            tile = tl.load(pointers.T, inside.T, 0.0)
        return tile

    @triton.jit
    def store(self, index, row, column, tile):
        if self.TMA:
            self.source.store([index, row, column], tile.to(self.source.dtype).reshape(1, self.R, self.C))
        else:
            pointers, inside = self._window(index, row, column)
            tl.store(pointers, tile, inside)


@triton.jit
def _stack(
    pointer, count, rows, RAGGED: tl.constexpr, COLUMNS: tl.constexpr, R: tl.constexpr, C: tl.constexpr,
    TMA: tl.constexpr, PARTS: tl.constexpr = 1,
):  # fmt: skip
    # The copy engine needs rows that start on 16 bytes.
    ENGINE: tl.constexpr = TMA and COLUMNS * pointer.dtype.element_ty.primitive_bitwidth % 128 == 0
    if ENGINE:
        size = rows.to(tl.int64) * COLUMNS
        source = tl.make_tensor_descriptor(
            pointer, [count, rows, COLUMNS], [size, COLUMNS, 1], [1, R, C // PARTS]
        )
    else:
        source = pointer
    return Tiles(source, rows, RAGGED, COLUMNS, R, C // PARTS, ENGINE, C)


@triton.jit
def tokens(
    pointer, count, T, COLUMNS: tl.constexpr, R: tl.constexpr, C: tl.constexpr, TMA: tl.constexpr,
    PARTS: tl.constexpr = 1,
):  # fmt: skip
    """[count, T, COLUMNS], a tile or one of its PARTS at a time."""
    return _stack(pointer, count, T, True, COLUMNS, R, C, TMA, PARTS)


@triton.jit
def matrices(
    pointer, count, ROWS: tl.constexpr, COLUMNS: tl.constexpr, R: tl.constexpr, C: tl.constexpr,
    TMA: tl.constexpr, PARTS: tl.constexpr = 1, SLABS: tl.constexpr = 1,
):  # fmt: skip
    """[count, ROWS, COLUMNS], a tile at a time, or one of its PARTS side by side or its SLABS of rows."""
    rows = tl.full((), ROWS, tl.int32)
    return _stack(pointer, count, rows, ROWS % R != 0, COLUMNS, R // SLABS, C, TMA, PARTS)


@triton.jit
def prefetch(pointer, index, rows, row, column, COLUMNS: tl.constexpr, R: tl.constexpr, C: tl.constexpr):
    """Brings a tile of [any, rows, COLUMNS] into L2, for a load that Triton cannot make ahead."""
    LINE: tl.constexpr = min(1024 // pointer.dtype.element_ty.primitive_bitwidth, C)
    line = tl.arange(0, R * C // LINE)
    r, c = line // (C // LINE), line % (C // LINE) * LINE
    corner = pointer + (tl.cast(index, tl.int64) * rows + row) * COLUMNS + column
    places = corner + (tl.minimum(r, rows - 1 - row) * COLUMNS + tl.minimum(c, COLUMNS - 1 - column))
    tl.inline_asm_elementwise(
        "prefetch.global.L2 [$1]; mov.b32 $0, 0;", "=r,l", [places], tl.int32, is_pure=False, pack=1
    )


@triton.constexpr_function
def padded(columns, tma):
    """The width of a projection's x. It is copied to wider rows if the copy engine can then read it."""
    return -(-columns // 8) * 8 if tma else columns


@triton.jit
def pad(x, out, lines, COLUMNS: tl.constexpr, WIDER: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    """out [lines, WIDER] = x [lines, COLUMNS], and zeros"""
    across = tl.cdiv(WIDER, BN)
    row, column = tl.program_id(0) // across * BM, tl.program_id(0) % across * BN
    tile = tokens(x, 1, lines, COLUMNS, BM, BN, False).load(0, row, column)
    tokens(out, 1, lines, WIDER, BM, BN, False).store(0, row, column, tile)


@triton.jit
def own_tiles(tiles, LOOPS: tl.constexpr):
    """How many this program takes. A loop that is known to run once keeps fewer addresses in registers."""
    return tl.cdiv(tiles - tl.program_id(0), tl.num_programs(0)) if LOOPS else 1


@triton.jit
def span_of(split, splits, LENGTH: tl.constexpr, STEP: tl.constexpr):
    """The start and the end of one of `splits` spans of an axis, in whole STEPs.

    None is empty, unless there are more spans than steps.
    """
    steps = tl.cdiv(LENGTH, STEP)
    return split * steps // splits * STEP, (split + 1) * steps // splits * STEP


@triton.jit
def state_index(bh, c, chunks, PACKED: tl.constexpr):
    """Where the state of chunk c lies. PACKED states have no place for the first chunk's."""
    return bh * (chunks - 1) + c - 1 if PACKED else bh * chunks + c


@triton.jit
def vector(pointer, start, LENGTH: tl.constexpr, C: tl.constexpr, TILE: tl.constexpr = 0):
    """C elements of a vector of LENGTH, from `start`. They may be a part of a wider TILE."""
    index = start + tl.arange(0, C)
    if LENGTH % (TILE or C) == 0:
        values = tl.load(pointer + index)
    else:
        values = tl.load(pointer + index, index < LENGTH, 0.0)
    return values


@triton.jit
def side_by_side(left, right):
    """Triton 3.6 has no `cat` along an axis."""
    return tl.join(left, right).permute(0, 2, 1).reshape(left.shape[0], 2 * left.shape[1])


@triton.jit
def in_mma_layout(x):
    """x + 0 0: the same f32 tile, laid out in registers as the tensor cores leave their results."""
    return tl.dot(tl.zeros((x.shape[0], 16), tl.float16), tl.zeros((16, x.shape[1]), tl.float16), x)


@triton.jit
def store_term(terms, tile, tiles, B, H: tl.constexpr, term):
    """Files a tile's term of the decay gradient under its head. Tiles are numbered by b, then h."""
    each = tiles // (B * H)
    bh = tile // each
    tl.store(terms + (bh % H * B + bh // H) * each + tile % each, term)
