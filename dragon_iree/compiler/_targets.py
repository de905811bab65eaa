"""The targets that a bundle can be built for. A new one is a row here, and its kernels."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from dragon_iree import _cpu, _cuda
from dragon_iree._errors import DragonError


@dataclass(frozen=True)
class TargetSpec:
    name: str
    device: str
    # The kernel choices that it offers, fastest first.
    kernels: tuple[str, ...]
    flags: tuple[str, ...]
    # What the runtime checks before it loads the module.
    needs: dict[str, Any]


def _cpu_target() -> TargetSpec:
    flags = (
        "--iree-hal-target-device=local",
        "--iree-hal-local-target-device-backends=llvm-cpu",
        f"--iree-llvmcpu-target-cpu={_cpu.level()}",
    )
    needs = {"architecture": _cpu.architecture(), "features": list(_cpu.LEVELS.get(_cpu.level(), ()))}
    return TargetSpec("cpu", "cpu", ("codegen",), flags, needs)


def _cuda_target(name: str, **needs: Any) -> TargetSpec:
    flags = (
        "--iree-hal-target-device=cuda",
        # IREE knows no sm_90. The embedded PTX names its own architecture.
        "--iree-cuda-target=sm_80",
        # TMA descriptors need 128-byte alignment, and they live in scratch.
        "--iree-stream-resource-min-offset-alignment=256",
    )
    return TargetSpec(name, "cuda", ("tensor-core",), flags, needs)


# In the order that the runtime prefers them. Hopper's own instructions exist on no later card.
TARGETS = {
    target.name: target
    for target in (
        _cuda_target("cuda-sm90", capability=[9, 0], exact=True, driver=[12, 8]),
        _cuda_target("cuda-sm80", capability=[8, 0], exact=False, driver=[12, 0]),
        _cpu_target(),
    )
}


def runnable() -> list[str]:
    """The best target for each kind of device that this machine has."""
    capabilities = {card.capability for card in _cuda.cards() if card.capability >= (8, 0)}
    return [*("cuda-sm90" if capability == (9, 0) else "cuda-sm80" for capability in capabilities), "cpu"]


def select(names: Iterable[str]) -> list[TargetSpec]:
    """A device's name picks all of its targets."""
    picked = set(names)
    known = dict.fromkeys(name for target in TARGETS.values() for name in (target.device, target.name))
    if not picked or picked - known.keys():
        got = ", ".join(sorted(map(repr, picked - known.keys()))) or "none"
        raise DragonError(f"target: got {got}, needs some of {', '.join(known)}")
    return [target for target in TARGETS.values() if picked & {target.name, target.device}]
