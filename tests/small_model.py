"""A model of awkward sizes with every option, and its logits from a loop.

usage: python -m tests.small_model FOLDER TARGET:KERNELS    builds its bundles, for `pytest --bundles FOLDER`
"""

import sys
from pathlib import Path

import numpy as np
from filelock import FileLock
from safetensors.numpy import save_file

from dragon_iree import BDHConfig, BlockPattern, reference
from tests.commands import dragon_iree
from tests.setups import Setup

H, D, N, V = 3, 7, 10, 11
RANDOM = np.random.default_rng(0)
SHAPES = {
    "encoder": (H, D, N),
    "encoder_v": (H, D, N),
    "decoder": (H * N, D),
    "embed.weight": (V, D),
    "lm_head": (D, V),
}
SMALL = {name: RANDOM.standard_normal(shape, np.float32) / 2 for name, shape in SHAPES.items()}
DECAY, THRESHOLDS, PATTERN = (
    np.exp(-(2 ** (-np.arange(H) / H))),
    (0.125, -0.25),
    BlockPattern.from_blocks(4, [0, 2]),
)


def error(result, expected):
    return reference.judge(result, expected, head_axis=None).error


def loop(tokens, start=0, tensors=SMALL, decay=DECAY, pattern=PATTERN):
    """The small model's logits in float64."""
    config = BDHConfig(2, *tensors["encoder"].shape, decay=decay, threshold=THRESHOLDS, pattern=pattern)
    return reference.logits(config, tensors, tokens, start)


def built(path, *arguments, command="build"):
    with FileLock(f"{path}.lock"):
        if not path.exists():
            done = dragon_iree(command, *arguments, "-o", path)
            assert done.returncode == 0, done.stderr
    return path


def build_small(path, target, *more, command="build"):
    """With a context of 8, and a letter for each token. `more` replaces any of the flags."""
    checkpoint = path.with_name("small") / "model.safetensors"
    with FileLock(f"{checkpoint.parent}.lock"):
        if not checkpoint.exists():
            checkpoint.parent.mkdir()
            checkpoint.with_name("vocab.json").write_text('{"chars": "abcdefghijk"}')
            save_file(SMALL, checkpoint, {"n_layer": "2", "block_size": "8"})
    options = "--threshold=0.125,-0.25", "--blocks=4:0,2", "--decay=alibi", f"--target={target}"
    return built(path, "--checkpoint", checkpoint, *options, *more, command=command)


# One head folds its scale in now and then, one at every token, and one changes its sign.
ODD_DECAY = 0.25, 0.0, -1.0625


def int8_options(setup):
    return "--weights", "int8", "--decay", ",".join(map(str, ODD_DECAY)), "--kernels", setup.kernels


def rounded(tensors):
    """The numbers that int8 stands for, worked out apart from the product."""
    steps = {
        name: np.abs(each).max(int(name != "lm_head"), keepdims=True) / 127 for name, each in tensors.items()
    }
    return tensors | {name: np.round(tensors[name] / step) * step for name, step in steps.items()}


if __name__ == "__main__":
    folder, chosen = Path(sys.argv[1]), Setup.parse(sys.argv[2])
    for kind, flags in (("small", ()), ("int8", int8_options(chosen))):
        build_small(folder / f"{kind}-{chosen.target}", chosen.target, *flags, "--modules-only")
