"""The targets that a bundle can be built for. A new one is a row here, and its tiles."""

import struct
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from dragon_iree import _cpu, _cuda, _vulkan
from dragon_iree._dtypes import DTYPES
from dragon_iree._errors import DragonError
from dragon_iree.compiler._templates import render


@dataclass(frozen=True)
class Choice:
    """One target's take on a kernel choice."""

    # "triton", "mlir" or "iree"
    written_in: str
    # The name of its table of tiles.
    tiles: str
    dtypes: tuple[str, ...] = tuple(DTYPES)


@dataclass(frozen=True)
class TargetSpec:
    name: str
    device: str
    # The kernel choices that it offers, fastest first.
    kernels: dict[str, Choice]
    flags: tuple[str, ...]
    # What the runtime checks before it loads the module.
    needs: dict[str, Any]
    # Corrects the bytes that IREE wrote.
    mend: Callable[[bytes], bytes] = bytes
    # The most bytes in one buffer that every such device can bind, if there is a limit.
    binding_limit: int | None = None


def _cpu_target(name: str, architecture: str, level: str) -> TargetSpec:
    features, tiles = _cpu.LEVELS[level], "neon" if architecture == "aarch64" else level
    flags = (
        "--iree-hal-target-device=local",
        "--iree-hal-local-target-device-backends=llvm-cpu",
        f"--iree-llvmcpu-target-triple={architecture}-unknown-unknown-eabi-elf",
        # A named CPU would also allow instructions that the runtime does not check for.
        "--iree-llvmcpu-target-cpu=generic",
        f"--iree-llvmcpu-target-cpu-features={','.join(f'+{each}' for each in features.values())}",
        # IREE's workers have 128 KiB of stack. The tiles take at most three quarters of it.
        "--iree-llvmcpu-stack-allocation-limit=128kib",
    )
    kernels = {"tiled": Choice("mlir", tiles), "codegen": Choice("iree", tiles)}
    return TargetSpec(name, "cpu", kernels, flags, {"architecture": architecture, "features": list(features)})


def _cpu_targets() -> list[TargetSpec]:
    """Those with the most features come first."""
    targets = [
        _cpu_target("cpu", _cpu.architecture(), _cpu.level()),
        _cpu_target("cpu-avx512", "x86_64", "avx512"),
        _cpu_target("cpu-avx2", "x86_64", "avx2"),
        _cpu_target("cpu-aarch64", "aarch64", "baseline"),
    ]
    return sorted(targets, key=lambda target: -len(target.needs["features"]))


def _cuda_target(name: str, kernels: dict[str, Choice], **needs: Any) -> TargetSpec:
    flags = (
        "--iree-hal-target-device=cuda",
        # IREE knows no sm_90. The embedded PTX names its own architecture.
        "--iree-cuda-target=sm_80",
        # TMA descriptors need 128-byte alignment, and they live in scratch.
        "--iree-stream-resource-min-offset-alignment=256",
    )
    return TargetSpec(name, "cuda", kernels, flags, needs)


def _declare_spirv_1_4(vmfb: bytes) -> bytes:
    """IREE writes shaders by the rules of SPIR-V 1.4 but labels most of them 1.0, which is invalid."""
    *older, wanted = (struct.pack("<II", 0x07230203, 1 << 16 | minor << 8) for minor in range(5))
    for header in older:
        vmfb = vmfb.replace(header, wanted)
    return vmfb


def _vulkan_target(name: str, kernels: dict[str, Choice], **needs: Any) -> TargetSpec:
    # IREE's named targets are vendors' devices, whose code assumes more than these needs.
    device = " ".join(render("vulkan_device", **{"cooperative": None} | needs).split())
    flags = (f"--iree-hal-target-device={device}", "--iree-stream-resource-min-offset-alignment=256")
    return TargetSpec(name, "vulkan", kernels, flags, needs, _declare_spirv_1_4, 2**27)


_ANY_CUDA = {"tiled": Choice("mlir", "cuda"), "codegen": Choice("iree", "cuda", ("f32",))}
# In the order that the runtime prefers them. Hopper's own instructions exist on no later card.
TARGETS = {
    target.name: target
    for target in (
        _cuda_target(
            "cuda-sm90", {"tensor-core": Choice("triton", "sm90"), **_ANY_CUDA},
            capability=[9, 0], exact=True, driver=[12, 8],
        ),
        _cuda_target(
            "cuda-sm80", {"tensor-core": Choice("triton", "sm80"), **_ANY_CUDA},
            capability=[8, 0], exact=False, driver=[12, 0],
        ),
        _vulkan_target(
            "vulkan-cooperative", {"tensor-core": Choice("mlir", "cooperative", ("f16",))},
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
        *_cpu_targets(),
    )
}  # fmt: skip
# Names for several targets. Of these, a build leaves out any that lacks its dtype or its kernels.
GROUPS = {
    device: [name for name in TARGETS if name.startswith(f"{device}-")] for device in ("cuda", "vulkan")
}


def runnable() -> list[str]:
    """Targets for the devices that this machine has. A software Vulkan device does not count."""
    capabilities = {card.capability for card in _cuda.cards() if card.capability >= (8, 0)}
    cuda = ["cuda-sm90" if capability == (9, 0) else "cuda-sm80" for capability in capabilities]
    has_vulkan = any(adapter.kind != "software" for adapter in _vulkan.adapters())
    return [*cuda, *(["vulkan"] if has_vulkan else []), "cpu"]


def select(names: Iterable[str], dtype: str = "f32", kernels: str = "auto") -> list[TargetSpec]:
    """The named targets, and of each named group those that offer `kernels` in `dtype`."""

    def offers(name: str) -> list[str]:
        return [each for each, choice in TARGETS[name].kernels.items() if dtype in choice.dtypes]

    picked, found = set(names), set()
    if not picked or picked - {*GROUPS, *TARGETS}:
        got = ", ".join(sorted(map(repr, picked - {*GROUPS, *TARGETS}))) or "none"
        raise DragonError(f"target: got {got}, needs some of {', '.join([*GROUPS, *TARGETS])}")
    for name in sorted(picked):
        members = GROUPS.get(name, [name])
        fitting = [
            each for each in members if kernels in offers(each) or (kernels == "auto" and offers(each))
        ]
        if not fitting:
            has = ", ".join(dict.fromkeys(choice for each in members for choice in offers(each)))
            raise DragonError(f"kernels: got {kernels!r}, and {name} has {has or 'none'} in {dtype}")
        found.update(fitting)
    return [target for target in TARGETS.values() if target.name in found]
