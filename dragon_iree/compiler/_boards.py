"""The targets of `export`. Each is a CPU whose kernels become an object file. A new one is a row here."""

import sys
from typing import Any

from dragon_iree._core.errors import DragonError
from dragon_iree._platform import cpu
from dragon_iree._platform.paths import temporary_folder, writing_temporary_files
from dragon_iree.compiler._targets import Choice, TargetSpec

# By system: the end of a triple.
SYSTEMS = {"darwin": "apple-darwin", "win32": "w64-windows-gnu"}
LINUX = "unknown-linux-gnu"


def _board(triple: str, tiles: str, features: str = "", *flags: str, stack: int = 128, **needs: Any) -> Any:
    """`needs` has "compiler" and "c_flags", the C side of the same machine, and "hosted", for a libc."""
    enabled = ",".join(f"+{each}" for each in features.split())
    # A named CPU would also allow instructions that the library does not check for.
    own = f"target-triple={triple}", "target-cpu=generic", f"target-cpu-features={enabled}", *flags
    usual = {"compiler": "cc", "c_flags": "", "hosted": True, "level": "baseline"}
    return tiles, own, usual | needs | {"triple": triple, "stack": 1024 * stack}


def _with_level(architecture: str, level: str, system: str = LINUX) -> Any:
    tiles = "neon" if architecture == "aarch64" else level
    return _board(f"{architecture}-{system}", tiles, " ".join(cpu.LEVELS[level].values()), level=level)


def _boards() -> dict[str, Any]:
    here = SYSTEMS.get(sys.platform, LINUX)
    x86 = here if cpu.architecture() == "x86_64" else LINUX
    return {
        "cpu": _with_level(cpu.architecture(), cpu.level(), here),
        "cpu-avx512": _with_level("x86_64", "avx512", x86),
        "cpu-avx2": _with_level("x86_64", "avx2", x86),
        "cpu-x86_64": _with_level("x86_64", "baseline", x86),
        "cpu-aarch64": _board(f"aarch64-{LINUX}", "neon", compiler="aarch64-linux-gnu-gcc"),
        "cpu-armv7": _board(
            f"armv7a-{LINUX}eabihf", "baseline", "neon vfp4", "target-float-abi=hard",
            compiler="arm-linux-gnueabihf-gcc", level="neon",
        ),
        "cpu-riscv64": _board(
            f"riscv64-{LINUX}", "small", "m a f d c", "target-abi=lp64d", stack=16,
            compiler="riscv64-linux-gnu-gcc",
        ),
        "cpu-cortex-m": _board(
            "thumbv7em-unknown-none-eabihf", "small", "vfp4d16sp", "target-float-abi=hard", stack=16,
            compiler="arm-none-eabi-gcc", c_flags="-mthumb -march=armv7e-m+fp -mfloat-abi=hard", hosted=False,
        ),
        "web": _board("wasm32-unknown-unknown", "wasm", "simd128 bulk-memory", hosted=False),
    }  # fmt: skip


def named(name: Any, library: str) -> TargetSpec:
    """`library` starts the name of the one symbol that the object exports."""
    if not isinstance(name, str) or name not in (boards := _boards()):
        raise DragonError(f"target: got {name!r}, needs one of {', '.join(_boards())}")
    tiles, own, needs = boards[name]
    flags = (
        "--iree-hal-target-device=local",
        "--iree-hal-local-target-device-backends=llvm-cpu",
        f"--iree-llvmcpu-stack-allocation-limit={needs['stack'] // 1024}kib",
        *(f"--iree-llvmcpu-{each}" for each in own),
    )
    return TargetSpec(name, "cpu", {"tiled": Choice("mlir", tiles)}, flags, needs | {"library": library})


def link_wasm(kernels: bytes, library: str) -> bytes:
    """A module with no imports, whose memory and table of functions a runner can reach."""
    from iree.compiler.tools import CompilerToolError, binaries

    exports = f"--export={library}_linked_library_query", "--export=__heap_base", "--export-table"
    # With the stack first, running out of it traps.
    layout = "--no-entry", "--strip-all", "--stack-first", "-z", f"stack-size={2**18}"
    with temporary_folder() as folder, writing_temporary_files():
        (source := folder / "kernels.o").write_bytes(kernels)
        command = [binaries.find_tool("iree-lld"), "-flavor", "wasm", str(source), *exports, *layout]
        try:
            binaries.invoke_immediate([*command, "-o", str(folder / "kernels.wasm")])
        except CompilerToolError as error:
            cause = next((line for line in str(error).splitlines() if "error:" in line), str(error))
            raise DragonError(f"web: cannot link the kernels: {cause.rpartition('.o: ')[2]}") from None
        return (folder / "kernels.wasm").read_bytes()
