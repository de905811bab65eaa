"""Chooses the CUDA kernels' tiles by timing whole calls. Its halves can run on different machines.

python -m build_tools.tune build FOLDER    needs the compiler: a bundle for each candidate
python -m build_tools.tune run FOLDER      needs the GPU and PyTorch: checks and times each bundle
python -m build_tools.tune write FOLDER    puts the fastest right ones in kernels/triton/tiles/
"""

import argparse
import json
import multiprocessing
import re
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from build_tools.benchmark.suites.ops.rows import Row
from build_tools.candidates import GROUPS, Candidate, candidates
from dragon_iree import DragonError, runtime
from dragon_iree.conformance._timing import median_ms, place
from dragon_iree.kernels.triton import tiling
from dragon_iree.kernels.triton.tiling import Tile, Tiling

PLAN, TIMES = "candidates.json", "times.jsonl"
SPAWN = multiprocessing.get_context("spawn")


def _build_one(folder: Path, name: str, candidate: Candidate) -> bool:
    from dragon_iree.compiler import _artifacts, _targets
    from dragon_iree.compiler.entries import built_in
    from dragon_iree.compiler.lowering import kernel_sets

    architecture, dtype, group, tiles = candidate
    shipped, (row, *_) = Tiling.load(architecture, dtype), _rows(group, dtype)
    sizes = row.shape.heads, row.shape.embd, row.shape.latent, dtype
    kernels = kernel_sets.tensor_core(architecture, replace(shipped, tiles=shipped.tiles | tiles))
    spec, programs = _targets.TARGETS[f"cuda-{architecture}"], built_in.select(*sizes, GROUPS[group].entries)
    try:
        _artifacts.write_module(folder / name, sizes, programs, spec, kernels)
    except DragonError as error:
        print(f"{name}: left out: {error}", flush=True)
        return False
    print(name, flush=True)
    return True


def _rows(group: str, dtype: str) -> list[Row]:
    return [Row(workload, shape, dtype) for workload, shape in GROUPS[group].calls]


def build(folder: Path, only: str) -> None:
    named = {"-".join([*each[:3], str(index)]): each for index, each in enumerate(candidates())}
    named = {name: candidate for name, candidate in named.items() if re.search(only, name)}
    with ProcessPoolExecutor(mp_context=SPAWN) as pool:
        built = list(pool.map(_build_one, [folder] * len(named), named, named.values()))
    plan = {
        name: [*candidate[:3], {kernel: asdict(tile) for kernel, tile in candidate.tiles.items()}]
        for (name, candidate), fits in zip(named.items(), built, strict=True)
        if fits
    }
    (folder / PLAN).write_text(json.dumps(plan))
    (folder / TIMES).write_text("")


def _records(folder: Path) -> dict[str, dict[str, Any]]:
    """The latest record of each candidate. One without times is a candidate that crashed."""
    return {record["name"]: record for record in map(json.loads, (folder / TIMES).read_text().splitlines())}


def _load(path: Path) -> None:
    runtime.load(path)


def measure(folder: Path) -> None:
    from build_tools.benchmark.suites.ops import problem

    def note(**record: Any) -> None:
        with (folder / TIMES).open("a") as file:
            print(json.dumps(record), file=file)

    prepared: dict[Row, Any] = {}
    done = _records(folder)
    for name, (_, dtype, group, _) in json.loads((folder / PLAN).read_text()).items():
        if name in done:
            continue
        note(name=name)
        module, times, worst, rows = runtime.load(folder / name), [], 0.0, _rows(group, dtype)
        prepared = {row: each for row, each in prepared.items() if row in rows}
        for index, row in enumerate(rows):
            fresh = row not in prepared
            if fresh or row.workload.inplace:
                given = problem.inputs(row)
                placed = place(module, {key: problem.to_numpy(array) for key, array in given.items()})
                prepared[row] = placed, problem.oracle(row, given)
            placed, expected = prepared[row]
            call = row.workload.bind(module, placed)
            if index == 0:
                worst = problem.error_share(row, call(), expected)
            times.append(round(median_ms(call, 0.15), 4))
        note(name=name, gpu=module.selection.device_name, milliseconds=times, error_share=round(worst, 3))


def run(folder: Path) -> None:
    plan = json.loads((folder / PLAN).read_text())
    # The driver compiles PTX when a module loads, and caches the result. Let all cores do that first.
    with ProcessPoolExecutor(mp_context=SPAWN) as pool:
        for name in plan:
            pool.submit(_load, folder / name)
    # A kernel that faults takes its process with it, so the rest go on in a new one.
    while (before := len(_records(folder))) < len(plan):
        subprocess.run([sys.executable, "-m", "build_tools.tune", "measure", folder], check=False)
        if len(_records(folder)) == before:
            sys.exit("no candidate could be started")


def _brief(tile: dict[str, Any]) -> dict[str, Any]:
    defaults = asdict(Tile(0, 0, 0))
    return {key: value for key, value in tile.items() if value != defaults[key]}


def write(folder: Path) -> None:
    plan = json.loads((folder / PLAN).read_text())
    best: dict[tuple[str, str, str], Any] = {}
    for name, record in _records(folder).items():
        architecture, dtype, group, tiles = plan[name]
        print(name, record.get("milliseconds"), record.get("error_share"), *map(_brief, tiles.values()))
        if record.get("error_share", 2) <= 1:
            key, score = (architecture, dtype, group), sum(record["milliseconds"])
            if key not in best or score < best[key][0]:
                best[key] = score, tiles, record["gpu"]
    for (architecture, dtype, _), (_, tiles, gpu) in best.items():
        path = tiling.FOLDER / f"{architecture}.json"
        table = json.loads(path.read_text())
        table["tuned_on"] = gpu
        table[tiling.width_class(dtype)]["tiles"] |= {kernel: _brief(tile) for kernel, tile in tiles.items()}
        # One line for each tile.
        text = re.sub(
            r"\{\s+([^{}]*?)\s+\}",
            lambda found: f"{{{' '.join(found[1].split())}}}",
            json.dumps(table, indent=2),
        )
        path.write_text(text + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("half", choices=["build", "run", "measure", "write"])
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--only", default="", help="build the candidates whose name matches, such as sm90-bf16"
    )
    arguments = parser.parse_args()
    if arguments.half == "build":
        build(arguments.folder, arguments.only)
    else:
        {"run": run, "measure": measure, "write": write}[arguments.half](arguments.folder)


if __name__ == "__main__":
    main()
