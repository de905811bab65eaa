"""The targets that a bundle can be built for. A new one is a row here, and its tiles."""

import logging
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from dragon_iree._core.dtypes import DTYPES
from dragon_iree._core.errors import DragonError
from dragon_iree._platform import cpu, cuda, vulkan
from dragon_iree.compiler._requirements import TRITONS, has_triton
from dragon_iree.compiler.lowering.templates import render

NEEDS_TRITON = f"Triton {', '.join(TRITONS[:-1])} or {TRITONS[-1]}; " + (
    "install 'dragon-iree[cuda]'" if sys.platform == "linux" else "it exists only for Linux, so build there"
)
# By system, the devices that IREE's compiler has no back end for.
UNBUILDABLE = {"darwin": ("cuda", "hip")}


@dataclass(frozen=True)
class Choice:
    """One target's take on a kernel choice."""

    # "triton", "mlir" or "iree": its kind of target in `kernels/registry.py`.
    written_in: str
    # The name of its table of tiles.
    tiles: str
    dtypes: tuple[str, ...] = tuple(DTYPES)
    # What it needs of a device, in place of what the target does.
    needs: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class TargetSpec:
    name: str
    device: str
    # The kernel choices that it offers, fastest first.
    kernels: dict[str, Choice]
    flags: tuple[str, ...]
    # What the runtime checks before it loads the module.
    needs: dict[str, Any]
    # Whether `_spirv` has to correct its shaders.
    mends_spirv: bool = False
    # The most bytes in one buffer that every such device can bind, if there is a limit.
    binding_limit: int | None = None
    only_compiled: bool = False

    @property
    def library(self) -> str | None:
        """The prefix of its symbols, if it is one of `_boards`."""
        return self.needs.get("library")

    def offers(self, dtype: str) -> list[str]:
        return [name for name, choice in self.kernels.items() if dtype in choice.dtypes]


def _cpu_target(name: str, architecture: str, level: str) -> TargetSpec:
    features, tiles = cpu.LEVELS[level], "neon" if architecture == "aarch64" else level
    # LLVM's plain RISC-V cannot even multiply. Linux needs RV64GC.
    is_riscv = architecture == "riscv64"
    enabled = "mafdc" if is_riscv else features.values()
    flags = (
        "--iree-hal-target-device=local",
        "--iree-hal-local-target-device-backends=llvm-cpu",
        f"--iree-llvmcpu-target-triple={architecture}-unknown-unknown-eabi-elf",
        # A named CPU would also allow instructions that the runtime does not check for.
        "--iree-llvmcpu-target-cpu=generic",
        f"--iree-llvmcpu-target-cpu-features={','.join(f'+{each}' for each in enabled)}",
        *(["--iree-llvmcpu-target-abi=lp64d"] if is_riscv else []),
        # IREE's workers have 128 KiB of stack. The tiles take at most three quarters of it.
        "--iree-llvmcpu-stack-allocation-limit=128kib",
    )
    kernels = {"tiled": Choice("mlir", tiles), "codegen": Choice("iree", tiles)}
    needs = {"architecture": architecture, "features": list(features)}
    return TargetSpec(name, "cpu", kernels, flags, needs, only_compiled=is_riscv)


def _cpu_targets() -> list[TargetSpec]:
    """Those with the most features come first."""
    targets = [
        _cpu_target("cpu", cpu.architecture(), cpu.level()),
        _cpu_target("cpu-avx512", "x86_64", "avx512"),
        _cpu_target("cpu-avx2", "x86_64", "avx2"),
        _cpu_target("cpu-aarch64", "aarch64", "baseline"),
        _cpu_target("cpu-riscv64", "riscv64", "baseline"),
    ]
    return sorted(targets, key=lambda target: -len(target.needs["features"]))


def _cuda_target(name: str, fastest: Choice | None = None, **needs: Any) -> TargetSpec:
    fastest = fastest or Choice(
        "triton", name.removeprefix("cuda-"), needs={"driver": list(cuda.TRITON_DRIVER[name])}
    )
    kernels = {
        "tensor-core": fastest,
        "tiled": Choice("mlir", "cuda"),
        "codegen": Choice("iree", "cuda", ("f32",)),
    }
    flags = (
        "--iree-hal-target-device=cuda",
        # IREE knows no sm_90. The embedded PTX names its own architecture.
        "--iree-cuda-target=sm_{}{}".format(*min(needs["capability"], [8, 0])),
        # TMA descriptors need 128-byte alignment, and they live in scratch.
        "--iree-stream-resource-min-offset-alignment=256",
    )
    return TargetSpec(name, "cuda", kernels, flags, needs | {"driver": list(cuda.IREE_DRIVER)})


def _spirv_flags(api: str, code: str, needs: dict[str, Any]) -> tuple[str, ...]:
    """IREE's named Vulkan targets assume more than these needs, and its Metal target's SPIR-V is too old."""
    device = " ".join(render("spirv_device", api=api, format=code, **{"cooperative": None} | needs).split())
    return f"--iree-hal-target-device={device}", "--iree-stream-resource-min-offset-alignment=256"


def _vulkan_target(name: str, kernels: dict[str, Choice], **needs: Any) -> TargetSpec:
    flags = _spirv_flags("vulkan", "vulkan-spirv-fb", needs)
    return TargetSpec(name, "vulkan", kernels, flags, needs, mends_spirv=True, binding_limit=2**27)


def _hip_target(chip: str) -> TargetSpec:
    flags = ("--iree-hal-target-device=hip", f"--iree-rocm-target={chip}")
    kernels = {"tiled": Choice("mlir", "cuda")}
    return TargetSpec(f"hip-{chip}", "hip", kernels, flags, {"chip": chip}, only_compiled=True)


def _metal_target() -> TargetSpec:
    # The module holds Metal's source, since Apple's compiler exists only on a Mac.
    needs = {"invocations": 256, "shared_bytes": 32 * 1024}
    flags = (*_spirv_flags("metal", "metal-msl-fb", needs), "--iree-metal-compile-to-metallib=false")
    kernels = {"tiled": Choice("mlir", "desktop")}
    return TargetSpec("metal", "metal", kernels, flags, needs, binding_limit=2**28, only_compiled=True)


# In the order that the runtime prefers them. Hopper's own instructions exist on no later GPU.
TARGETS = {
    target.name: target
    for target in (
        _cuda_target("cuda-sm90", capability=[9, 0], exact=True),
        _cuda_target("cuda-sm80", capability=[8, 0], exact=False),
        # Triton uses no tensor cores there.
        _cuda_target("cuda-sm75", Choice("mlir", "wmma", ("f16",)), capability=[7, 5], exact=False),
        _vulkan_target(
            "vulkan-cooperative", {"tensor-core": Choice("mlir", "cooperative", ("f16", "bf16"))},
            invocations=256, shared_bytes=48 * 1024, buffers=16, cooperative={"side": 16, "subgroup": 32},
        ),
        _vulkan_target(
            "vulkan-desktop",
            {"tiled": Choice("mlir", "desktop"), "codegen": Choice("iree", "desktop", ("f32",))},
            invocations=256, shared_bytes=32 * 1024, buffers=16, prefers="discrete",
        ),
        _vulkan_target(
            "vulkan-portable", {"tiled": Choice("mlir", "portable")},
            invocations=128, shared_bytes=16 * 1024, buffers=4,
        ),
        *map(_hip_target, ("gfx942", "gfx1100")),
        _metal_target(),
        *_cpu_targets(),
    )
}  # fmt: skip
# Names for several targets. Of these, a build leaves out any that lacks its dtype or its kernels.
GROUPS = {
    device: [name for name in TARGETS if name.startswith(f"{device}-")]
    for device in ("cuda", "vulkan", "hip")
}


def runnable() -> list[str]:
    """Targets for the devices that this machine has. A software Vulkan device does not count."""
    gpus = [gpu for gpu in cuda.gpus() if gpu.capability >= (7, 5) and gpu.driver >= cuda.IREE_DRIVER]
    has_vulkan = any(adapter.kind != "software" for adapter in vulkan.adapters())
    return [*sorted({gpu.target for gpu in gpus}), *(["vulkan"] if has_vulkan else []), "cpu"]


def named(names: Iterable[str]) -> list[TargetSpec]:
    """The named targets, and those of each named group."""
    picked = set(names)
    if not picked or picked - {*GROUPS, *TARGETS}:
        got = ", ".join(sorted(map(repr, picked - {*GROUPS, *TARGETS}))) or "none"
        raise DragonError(f"target: got {got}, needs some of {', '.join([*GROUPS, *TARGETS])}")
    members = {member for name in picked for member in GROUPS.get(name, [name])}
    if absent := sorted(
        name for name in members if TARGETS[name].device in UNBUILDABLE.get(sys.platform, ())
    ):
        raise DragonError(f"target: IREE's compiler for macOS cannot build {absent[0]}; build it on Linux")
    return [target for target in TARGETS.values() if target.name in members]


def select(names: Iterable[str], dtype: str = "f32", kernels: str = "auto") -> list[TargetSpec]:
    """The named targets, and of each named group those that offer `kernels` in `dtype`."""

    def fits(target: TargetSpec) -> bool:
        return any(kernels in ("auto", each) for each in target.offers(dtype))

    targets = named(names := sorted(names))
    for name in names:
        if not any(map(fits, members := named([name]))):
            has = ", ".join(dict.fromkeys(each for member in members for each in member.offers(dtype)))
            raise DragonError(f"kernels: got {kernels!r}, and {name} has {has or 'none'} in {dtype}")
    return list(filter(fits, targets))


def _triton_lacks(target: TargetSpec, for_here: bool) -> str | None:
    if for_here and not all(gpu.runs_triton for gpu in cuda.gpus()):
        return "a driver for CUDA {}.{}; update it".format(*cuda.TRITON_DRIVER[target.name])
    return None if has_triton() else NEEDS_TRITON


def kernels_for(target: TargetSpec, dtype: str, asked: str, *, for_here: bool = False) -> str:
    """`asked` is "auto" or a choice that the target has in this dtype. `for_here` also heeds the driver."""
    for name in (each for each in target.offers(dtype) if asked in ("auto", each)):
        if target.kernels[name].written_in != "triton" or not (lack := _triton_lacks(target, for_here)):
            return name
        if asked == "auto":
            logging.getLogger("dragon_iree").warning(
                "%s: using the slower tiled kernels, as %s ones need %s", target.name, name, lack
            )
    raise DragonError(f"{target.name}: its {asked} kernels need {lack}, or build with --kernels tiled")
