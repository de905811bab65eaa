"""Chooses the Triton kernels' tiles by timing each kernel. The steps can run on different machines.

python -m build_tools.tune build FOLDER    needs Triton: compiles each candidate, and drops those that spill
python -m build_tools.tune run FOLDER      needs the GPU and PyTorch: checks and times each
python -m build_tools.tune write FOLDER    puts the fastest right ones in kernels/triton/tiles/
"""

import argparse
import functools
import hashlib
import itertools
import json
import multiprocessing
import re
import zlib
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from build_tools.candidates import CALLS, Candidate, candidates, shapes_of
from dragon_iree import DragonError, reference
from dragon_iree._core.dtypes import ELEMENTS, F32
from dragon_iree._core.operands import Decay, Dropout, Relu, Rope, Rows, Weights
from dragon_iree.kernels.arrays import tiles_over
from dragon_iree.kernels.triton import tiling
from dragon_iree.kernels.triton.launch import Launch, Launcher
from dragon_iree.kernels.triton.tiling import Tile, Tiling

PLAN, TIMES = "plan.json", "times.json"
# Inputs that have one value throughout, and those that come from a ReLU.
FILLED, SPARSE = (
    {"mask": 1, "decay": 1, "bias": 0, "threshold": 0, "rest": 0, "rate": 0.1, "filled": 16},
    ("a", "ay"),
)
REPEATS = 15


@dataclass(frozen=True)
class Array:
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype


class Arrays:
    """What the calls take, at one shape."""

    def __init__(self, shape: tuple[int, ...], dtype: str) -> None:
        (heads, embd, latent, batch, time), own, i32 = shape, ELEMENTS[dtype], ELEMENTS["i32"]
        self.x, self.c = Array("x", (batch, 1, time, embd), own), Array("c", (batch, heads, time, embd), own)
        self.a, self.ay, self.grad = (
            Array(name, (batch, heads, time, latent), own) for name in ("a", "ay", "grad")
        )
        self.weight, self.decay = (
            Array("weight", (heads, embd, latent), own),
            Decay(Array("decay", (heads,), F32)),
        )
        self.rho = Array("rho", (batch, heads, latent, embd), F32)
        self.states = Array("states", (batch, heads, tiles_over(time, 512), latent, embd), own)
        self.scores = Array("scores", (batch, heads, time, 512), own)
        self.relu = Relu(*map(Array, Relu._fields, ((heads, latent), (), (latent,)), [F32] * 3))
        self.rope = Rope(*map(Array, Rope._fields, ((batch,), (latent,), (latent,)), (i32, i32, F32)))
        self.dropout = Dropout(Array("seed", (2,), i32), Array("rate", (), F32))
        self.residual, self.rows = (
            Array("residual", self.x.shape, F32),
            Rows(Array("rows", (heads, latent, embd), own)),
        )
        decoder, self.unbiased = Rows(replace(self.rows.rows, name="decoder")), self.relu._replace(bias=None)
        self.weights = Weights(self.rows, self.unbiased, self.decay, self.rows, self.unbiased, decoder)
        self.to_query = self.c, self.states, self.scores, self.grad, self.decay
        self.query_form = {"form": "query", "heads": heads, "more": (self.c, self.states, False)}


def _build_one(folder: Path, candidate: Candidate, shape: tuple[int, ...]) -> dict[str, Any] | None:
    from dragon_iree.kernels.triton import ptx

    architecture, dtype, name, _, tile = candidate
    launches: list[dict[str, Any]] = []

    def emit(launch: Launch) -> dict[str, Any]:
        kernel, prefix = ptx.compile_kernel(launch, architecture), f"{len(launches)}."
        # The shipped tile stays, as the others are checked against it.
        if tile != shipped.tiles[name] and (spilled := ptx.spilled_bytes(kernel.ptx.encode(), architecture)):
            raise DragonError(f"it spills {spilled} bytes")
        (folder / (file := hashlib.sha256(kernel.ptx.encode()).hexdigest()[:12])).write_text(kernel.ptx)
        results = {key: Array(prefix + key, *each) for key, each in launch.results.items()}
        buffers = [*launch.inputs.values(), *results.values()]
        if kernel.descriptor_bytes:
            buffers.append(Array(prefix, (launch.programs * kernel.descriptor_bytes // 4,), F32))
        launches.append({
            "load": [file, kernel.name, kernel.shared_bytes],
            "sizes": [launch.programs, 1, 1, kernel.threads, 1, 1, kernel.shared_bytes],
            "buffers": [[each.name, each.shape, np.dtype(each.dtype).name] for each in buffers],
            "constants": [*launch.scalars.values(), *[0] * kernel.spare],
        })  # fmt: skip
        return results

    shipped = Tiling.load(architecture, dtype, shape[1])
    # With fixed sizes, any call on stored rows passes for a model's step.
    tiles = shipped.tiles | {name: tile, f"few_{name}": tile}
    try:
        found = CALLS[name](Launcher(replace(shipped, tiles=tiles), emit), Arrays(shape, dtype))
    except DragonError as error:
        print(architecture, name, shape, tiling.brief(tile), "is left out:", error, flush=True)
        return None
    results = [each.name for each in ([found] if isinstance(found, Array) else found) if each]
    return {
        "group": candidate[:4],
        "tile": asdict(tile),
        "shape": shape,
        "launches": launches,
        "results": results,
    }


def build(folder: Path, only: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    chosen = [each for each in candidates() if re.search(only, "-".join(map(str, each[:4])))]
    jobs = [(each, shape) for each in chosen for shape in shapes_of(each.kernel, each.embd)]
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        built = pool.map(functools.partial(_build_one, folder), *zip(*jobs, strict=True))
        (folder / PLAN).write_text(json.dumps(list(filter(None, built))))


def run(folder: Path) -> None:
    """Each candidate is checked against the first of its kernel and shape. Conformance comes after."""
    import torch

    from dragon_iree._platform.cuda_launches import Driver

    def draw(name: str, shape: tuple[int, ...], dtype: str) -> Any:
        options = {"dtype": getattr(torch, dtype), "device": "cuda"}
        torch.manual_seed(zlib.crc32(name.encode()))
        if name[0].isdigit() or name in FILLED:
            return torch.full(shape, FILLED.get(name, 0), **options)
        if dtype == "int32":
            return torch.randint(2**20, shape, **options)
        return torch.randn(shape, **options).div_(8).clamp_(0 if name in SPARSE else -1)

    def load(file: str, name: str, shared_bytes: int) -> Any:
        driver.enter()
        return driver.load((folder / file).read_bytes(), name, shared_bytes)

    plan, driver, device = json.loads((folder / PLAN).read_text()), Driver(0), torch.cuda.get_device_name()
    with ThreadPoolExecutor() as pool:
        launches = [launch for job in plan for launch in job["launches"]]
        for launch, kernel in zip(
            launches, pool.map(lambda each: load(*each["load"]), launches), strict=True
        ):
            launch["kernel"] = kernel
    first: dict[str, Any] = {}
    # Reading this empties L2, as a model's other kernels would, and lets the launches run ahead.
    other = torch.zeros(2**26, device="cuda")
    for job in plan:
        buffers = {each[0]: each for launch in job["launches"] for each in launch["buffers"]}
        tensors, calls = {name: draw(*each) for name, each in buffers.items()}, []
        for launch in job.pop("launches"):
            values = np.array(
                [tensors[name].data_ptr() for name, *_ in launch["buffers"]] + launch["constants"]
            )
            calls.append((launch, values, values.ctypes.data + 8 * np.arange(len(values))))
        events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(REPEATS)]
        for start, end in events:
            other.sum()
            start.record()
            for launch, _, pointers in calls:
                driver.launch(launch["kernel"], launch["sizes"], pointers.ctypes.data, 0)
            end.record()
        found = [tensors[name].flatten()[::997].float().cpu().numpy() for name in job.pop("results")]
        expected = first.setdefault(str((job["group"][1:], job["shape"])), found)
        verdicts = [
            reference.judge(*pair, job["group"][1], head_axis=None)
            for pair in zip(found, expected, strict=True)
        ]
        job |= {
            "ms": np.median([start.elapsed_time(end) for start, end in events]),
            "right": all(each.passed for each in verdicts),
        }
    (folder / TIMES).write_text(json.dumps({"device": device, "jobs": plan}))


def write(folder: Path) -> None:
    """A tile's score is the product of its times over the shapes of its D."""
    measured, times = json.loads((folder / TIMES).read_text()), defaultdict[Any, list[float]](list)
    for job in measured["jobs"]:
        print(
            *job["group"],
            job["shape"],
            tiling.brief(Tile(**job["tile"])),
            f"{job['ms']:.3f}",
            "WRONG" * (not job["right"]),
        )
        times[*job["group"], Tile(**job["tile"])].append(job["ms"] if job["right"] else np.inf)
    whole: list[Any] = [
        key
        for key, each in times.items()
        if len(each) == len(shapes_of(*key[2:4])) and np.isfinite(each).all()
    ]
    for (architecture, dtype, name), keys in itertools.groupby(whole, lambda key: key[:3]):
        best = {
            embd: min(group, key=lambda key: np.prod(times[key]))[4]
            for embd, group in itertools.groupby(keys, lambda key: key[3])
        }
        tiling.save(architecture, dtype, name, best, measured["device"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("step", choices=["build", "run", "write"])
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--only", default="", help="build the candidates that match, such as sm90-bf16-project-256"
    )
    given = parser.parse_args()
    {"build": functools.partial(build, only=given.only), "run": run, "write": write}[given.step](given.folder)  # type: ignore[operator]


if __name__ == "__main__":
    main()
