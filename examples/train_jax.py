"""Trains BDH with JAX and Optax on the bytes of a text file, and saves a checkpoint for `dragon-iree build`.

Each step takes windows of the text from no state. They are shared out among all the devices here.
"""

import argparse
import functools
import shlex
from pathlib import Path
from typing import Any

import jax
import numpy as np
import optax
from jax.sharding import PartitionSpec
from rich.progress import Progress, TextColumn

import dragon_iree.jax
from dragon_iree import BDHConfig, DragonError

SIZES = {"layers": 6, "heads": 4, "embd": 128, "latent": 2048}
COUNTS = {"steps": 1000, "batch": 8, "time": 256}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, epilog="--batch is that of one device.")
    parser.add_argument("text", type=Path)
    parser.add_argument("-o", "--output", type=Path, default=Path("out/trained.safetensors"))
    for name, default in (SIZES | COUNTS).items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default: {default}")
    parser.add_argument("--bundle", type=Path, help="prebuilt layers; otherwise they are built on first use")
    options = parser.parse_args()
    if min(getattr(options, name) for name in COUNTS) < 1:
        parser.error("--steps, --batch and --time: need to be at least 1")
    if options.output.is_dir():
        parser.error(f"{options.output}: is a folder; name a file")
    if options.output.exists() and options.text.exists() and options.output.samefile(options.text):
        parser.error(f"{options.output}: is the text; name another file")
    if not options.text.is_file() or options.text.stat().st_size <= options.time:
        parser.error(f"{options.text}: needs to be a file that is longer than --time")
    return options


def train(options: argparse.Namespace) -> None:
    config = BDHConfig(
        **{name: getattr(options, name) for name in SIZES}, context=max(options.time, 2), dropout=0.1
    )
    mesh, rows = jax.sharding.Mesh(np.array(jax.local_devices()), ("rows",)), PartitionSpec("rows")
    dtype, optimizer = (
        "bf16" if jax.default_backend() == "gpu" else "f32",
        optax.adamw(1e-3, weight_decay=0.1),
    )

    @functools.partial(
        jax.shard_map, mesh=mesh, in_specs=(PartitionSpec(), rows, rows), out_specs=PartitionSpec()
    )
    def loss(params: Any, tokens: jax.Array, keys: jax.Array) -> jax.Array:
        logits, _ = dragon_iree.jax.apply(config, params, tokens[:, :-1], dtype=dtype, key=keys[0])
        losses = optax.softmax_cross_entropy_with_integer_labels(logits, tokens[:, 1:])
        return jax.lax.pmean(losses.mean(), "rows")

    @jax.jit
    def step(params: Any, moments: Any, tokens: jax.Array, key: jax.Array) -> Any:
        value, gradients = jax.value_and_grad(loss)(params, tokens, jax.random.split(key, mesh.size))
        updates, moments = optimizer.update(gradients, moments, params)
        return optax.apply_updates(params, updates), moments, value

    text, random = np.memmap(options.text, np.uint8, "r"), np.random.default_rng(0)
    params = dragon_iree.jax.init(config, jax.random.key(0))
    params, moments = jax.device_put(
        (params, optimizer.init(params)), jax.NamedSharding(mesh, PartitionSpec())
    )
    with Progress(*Progress.get_default_columns(), TextColumn("{task.fields[loss]}")) as progress:
        task = progress.add_task("training", total=options.steps, loss="")
        for number in range(options.steps):
            starts = random.integers(len(text) - options.time, size=(options.batch * mesh.size, 1))
            tokens = text[starts + np.arange(options.time + 1)].astype(np.int32)
            params, moments, value = step(params, moments, tokens, jax.random.key(1 + number))
            progress.update(task, advance=1, loss=f"loss {value:.3f}")
    dragon_iree.jax.save(options.output, config, params, "bytes")
    saved = shlex.quote(str(options.output))
    print(f"dragon-iree build --checkpoint {saved} -o out/model")


if __name__ == "__main__":
    given = parse()
    try:
        given.output.parent.mkdir(parents=True, exist_ok=True)
        if given.bundle:
            dragon_iree.jax.use(given.bundle)
        train(given)
    except (DragonError, OSError) as error:
        raise SystemExit(f"train_jax.py: {error}") from None
