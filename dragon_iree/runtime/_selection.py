"""Picks a device and a module for it, and records why each of the others was passed over."""

from dataclasses import dataclass

from dragon_iree import _cpu, _cuda, _vulkan
from dragon_iree._errors import DragonError
from dragon_iree.bundle import Manifest, Target

VULKAN_LIMITS = {
    "invocations": "invocations in a workgroup",
    "shared_bytes": "bytes of shared memory",
    "buffers": "storage buffers in a shader",
}


@dataclass(frozen=True)
class Selection:
    device: str
    device_name: str
    target: str
    kernels: str
    # The reason for each target that was not taken.
    passed_over: dict[str, str]

    def __str__(self) -> str:
        chosen = f"{self.target} ({self.kernels} kernels) on {self.device} ({self.device_name})"
        return "\n".join([chosen, *(f"passed over {name}: {why}" for name, why in self.passed_over.items())])


def devices() -> dict[str, str]:
    """What each device here is, by the name that `load` takes. The one that "auto" prefers is first."""
    cards = {
        f"cuda:{index}": f"{card.name}, compute capability {_version(card.capability)}"
        for index, card in enumerate(_cuda.cards())
    }
    adapters = {f"vulkan:{index}": adapter for index, adapter in enumerate(_vulkan.adapters())}

    def vulkan(*kinds: str) -> dict[str, str]:
        return {
            name: f"{adapter.name}, {adapter.kind}"
            for kind in kinds
            for name, adapter in adapters.items()
            if adapter.kind == kind
        }

    cpu = {"cpu": f"{_cpu.architecture()}, {_cpu.level()}"}
    return cards | vulkan("discrete", "integrated", "virtual", "other") | cpu | vulkan("software")


def _version(parts: tuple[int, ...]) -> str:
    return ".".join(map(str, parts))


def _cpu_lacks(target: Target, device: str) -> str | None:
    if target.needs["architecture"] != _cpu.architecture():
        return f"it is built for {target.needs['architecture']}, and this CPU is {_cpu.architecture()}"
    missing = [feature for feature in target.needs["features"] if feature not in _cpu.features()]
    return f"this CPU lacks {', '.join(missing)}" if missing else None


def _cuda_lacks(target: Target, device: str) -> str | None:
    card = _cuda.cards()[int(device.partition(":")[2])]
    capability, driver, exact = (
        tuple(target.needs["capability"]),
        tuple(target.needs["driver"]),
        target.needs["exact"],
    )
    if card.capability < capability or (exact and card.capability != capability):
        wanted = _version(capability) + ("" if exact else " or later")
        return f"it needs compute capability {wanted}, and {device} has {_version(card.capability)}"
    if card.driver < driver:
        return f"it needs a driver for CUDA {_version(driver)}, and this one is for {_version(card.driver)}"
    return None


def _adapter(device: str) -> _vulkan.Adapter:
    return _vulkan.adapters()[int(device.partition(":")[2])]


def _vulkan_lacks(target: Target, device: str) -> str | None:
    adapter = _adapter(device)
    if adapter.version < (1, 3):
        return f"IREE needs Vulkan 1.3, and {device} has {_version(adapter.version)}"
    for limit, what in VULKAN_LIMITS.items():
        if getattr(adapter, limit) < target.needs[limit]:
            return f"it needs {target.needs[limit]} {what}, and {device} has {getattr(adapter, limit)}"
    if matrices := target.needs.get("cooperative"):
        side, subgroup = matrices["side"], matrices["subgroup"]
        if side not in adapter.matrix_sides:
            return f"{device} reports no {side} x {side} f16 cooperative matrices"
        if adapter.subgroup != subgroup:
            return f"it needs subgroups of {subgroup}, and {device} has {adapter.subgroup}"
    return None


LACKS = {"cpu": _cpu_lacks, "cuda": _cuda_lacks, "vulkan": _vulkan_lacks}


def _is_second_best(target: Target, device: str) -> bool:
    """Large tiles run on most Vulkan devices, and suit only some."""
    return "prefers" in target.needs and _adapter(device).kind != target.needs["prefers"]


def _kind(device: str) -> str:
    return device.partition(":")[0]


def select(manifest: Manifest, request: str) -> tuple[Target, Selection]:
    """The manifest lists the targets of each kind of device fastest first."""
    here, built = devices(), ", ".join(target.name for target in manifest.targets)
    allowed = [name for name in here if request in ("auto", name, _kind(name))]
    if not allowed:
        raise DragonError(f"device: got {request!r}, and this machine has {', '.join(here)}; or pass 'auto'")

    reasons, fitting = {}, []
    for target in manifest.targets:
        candidates = [name for name in allowed if _kind(name) == target.device]
        lacks = {name: LACKS[target.device](target, name) for name in candidates}
        fitting += [(name, target) for name, lack in lacks.items() if lack is None]
        if None in lacks.values():
            continue
        if lacks:
            reasons[target.name] = "; ".join(map(str, lacks.values()))
        elif request == "auto":
            reasons[target.name] = f"this machine has no {target.device} device or driver"
        else:
            reasons[target.name] = f"device {request} was asked for"
    if not fitting:
        why = "; ".join(f"{name}: {reason}" for name, reason in reasons.items())
        raise DragonError(
            f"device: no module fits {request!r} among {built} ({why}); "
            f"build with --target {_kind(allowed[0])} on this machine"
        )

    device, chosen = min(
        fitting, key=lambda pair: (allowed.index(pair[0]), _is_second_best(pair[1], pair[0]))
    )
    passed_over = {
        target.name: reasons.get(target.name, f"{chosen.name} on {device} is faster")
        for target in manifest.targets
        if target is not chosen
    }
    return chosen, Selection(device, here[device], chosen.name, chosen.kernels, passed_over)
