"""The launch behind the primitive of `ops/sampling.py`, whose definition it must match."""

from dragon_iree._core.dtypes import ELEMENTS
from dragon_iree.kernels.arrays import Array, Result, next_power_of_two
from dragon_iree.kernels.mlir.launcher import ROW_THREADS, Launcher

# The kernel adds up the threads' shares in two rounds of at most 16.
MOST_THREADS = 256
# The most vectors that a GPU's thread asks for at once.
BATCH = 4


def sample(on: Launcher, logits: Array, settings: Array) -> Array:
    batch, _, vocabulary = logits.shape
    vectors = next_power_of_two(vocabulary) // on.tiling.lanes
    threads = min(max(vectors, ROW_THREADS), on.tiling.rows.threads, MOST_THREADS)
    tokens = Result((batch, 1), ELEMENTS["i32"])
    return on.run(
        "sample", "sample", batch, logits=logits, settings=settings, tokens=tokens,
        VOCABULARY=vocabulary, threads=threads, batch=min(max(vectors // threads, 1), BATCH),
    )["tokens"]  # fmt: skip
