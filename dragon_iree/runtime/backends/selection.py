"""Picks a device and a module for it, and records why each of the others was passed over."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass

from dragon_iree._core.errors import DragonError, Unsupported
from dragon_iree._platform import cpu, cuda, vulkan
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


def _devices(kinds: Container[str]) -> dict[str, str]:
    """Waking a GPU's driver takes time, so only these kinds are looked for."""
    gpus = {
        f"cuda:{index}": f"{gpu.name}, compute capability {_version(gpu.capability)}"
        for index, gpu in enumerate(cuda.gpus() if "cuda" in kinds else ())
    }
    adapters = vulkan.adapters() if "vulkan" in kinds else ()

    def of_kinds(*sorts: str) -> dict[str, str]:
        return {
            f"vulkan:{index}": f"{adapter.name}, {sort}"
            for sort in sorts
            for index, adapter in enumerate(adapters)
            if adapter.kind == sort
        }

    cores = {"cpu": f"{cpu.architecture()}, {cpu.level()}"}
    return gpus | of_kinds("discrete", "integrated", "virtual", "other") | cores | of_kinds("software")


def devices() -> dict[str, str]:
    """What each device here is, by the name that `load` takes. The one that "auto" prefers is first."""
    return _devices(LACKS)


def _version(parts: tuple[int, ...]) -> str:
    return ".".join(map(str, parts))


def _cpu_lacks(target: Target, device: str) -> str | None:
    if target.needs["architecture"] != cpu.architecture():
        return f"it is built for {target.needs['architecture']}, and this CPU is {cpu.architecture()}"
    missing = [feature for feature in target.needs["features"] if feature not in cpu.features()]
    return f"this CPU lacks {', '.join(missing)}" if missing else None


def _cuda_lacks(target: Target, device: str) -> str | None:
    gpu = cuda.gpus()[int(device.partition(":")[2])]
    capability, driver, exact = (
        tuple(target.needs["capability"]),
        tuple(target.needs["driver"]),
        target.needs["exact"],
    )
    if target.kernels != "tensor-core":
        # Older bundles ask as much for these as for Triton's.
        driver = min(driver, cuda.IREE_DRIVER)
    if gpu.capability < capability or (exact and gpu.capability != capability):
        wanted = _version(capability) + ("" if exact else " or later")
        return f"it needs compute capability {wanted}, and {device} has {_version(gpu.capability)}"
    if gpu.driver < driver:
        return f"it needs a driver for CUDA {_version(driver)}, and this one is for {_version(gpu.driver)}"
    return None


def _adapter(device: str) -> vulkan.Adapter:
    return vulkan.adapters()[int(device.partition(":")[2])]


def _vulkan_lacks(target: Target, device: str) -> str | None:
    adapter = _adapter(device)
    if adapter.version < (1, 3):
        return f"IREE needs Vulkan 1.3, and {device} has {_version(adapter.version)}"
    if not adapter.scalar_block_layout:
        return f"IREE needs Vulkan's scalarBlockLayout, and {device} lacks it"
    for limit, what in VULKAN_LIMITS.items():
        if getattr(adapter, limit) < target.needs[limit]:
            return f"it needs {target.needs[limit]} {what}, and {device} has {getattr(adapter, limit)}"
    if matrices := target.needs.get("cooperative"):
        side, subgroup, element = matrices["side"], matrices["subgroup"], matrices.get("element", "f16")
        if side not in {"f16": adapter.matrix_sides, "bf16": adapter.bf16_sides}[element]:
            return f"{device} reports no {side} x {side} {element} cooperative matrices"
        if subgroup not in adapter.subgroups:
            sizes = ", ".join(map(str, adapter.subgroups)) or "no choice"
            return f"it needs subgroups of {subgroup}, and {device} offers {sizes}"
    return None


LACKS = {"cpu": _cpu_lacks, "cuda": _cuda_lacks, "vulkan": _vulkan_lacks}
ABSENCES = {"cuda": cuda.absence, "vulkan": vulkan.absence}


def _is_second_best(target: Target, device: str) -> bool:
    """Large tiles run on most Vulkan devices, and suit only some."""
    return "prefers" in target.needs and _adapter(device).kind != target.needs["prefers"]


def _kind(device: str) -> str:
    return device.partition(":")[0]


def _lacks(target: Target, device: str) -> str | None:
    try:
        return LACKS[target.device](target, device)
    except (KeyError, TypeError, ValueError):
        raise DragonError(
            f"manifest: cannot read the needs of {target.name}; copy or build the bundle again"
        ) from None


def _absence(kind: str) -> str:
    """Why there is no device of this kind, and what to do about it."""
    if kind not in LACKS:
        return f"this runtime does not drive {kind} devices; use iree-run-module or IREE's C API"
    return f"this machine has no {kind} device or driver: {ABSENCES[kind]()}"


def matching(request: str, kinds: Container[str] = LACKS) -> dict[str, str]:
    """The devices that a request names. For "auto", those are the CPU and the devices of `kinds`."""
    if not isinstance(request, str):
        raise DragonError(f"device: got {request!r}, needs a name such as 'auto' or 'cuda:1'")
    here = _devices(kinds if request == "auto" else [_kind(request)])
    if allowed := {name: what for name, what in here.items() if request in ("auto", name, _kind(name))}:
        return allowed
    has_none = _kind(request) in ABSENCES and _kind(request) not in map(_kind, here)
    remedy = ABSENCES[_kind(request)]() if has_none else "name one of those"
    raise Unsupported(
        f"device: got {request!r}, and this machine has {', '.join(devices())}; {remedy}, or pass 'auto'"
    )


def reasons_against(target: Target, allowed: Iterable[str], request: str) -> dict[str, str | None]:
    """For each allowed device of the target's kind, what it lacks. With none, the kind stands in."""
    if lacks := {name: _lacks(target, name) for name in allowed if _kind(name) == target.device}:
        return lacks
    return {
        target.device: _absence(target.device) if request == "auto" else f"device {request} was asked for"
    }


def select(
    manifest: Manifest, request: str, name: str | None = None, unopened: Mapping[str, str] | None = None
) -> tuple[Target, Selection]:
    """The manifest lists the targets of each kind of device fastest first. `name` allows only that one.

    `unopened` has the devices that could not be opened, each with the reason.
    """
    targets = [target for target in manifest.targets if name in (None, target.name)]
    if not targets:
        built = ", ".join(target.name for target in manifest.targets)
        raise DragonError(f"target: got {name!r}, needs one of the bundle's: {built}")
    allowed = matching(request, {target.device for target in targets})

    reasons = {target.name: f"target {name} was asked for" for target in manifest.targets}
    fitting = []
    for target in targets:
        lacks = reasons_against(target, allowed, request)
        lacks |= {device: why for device, why in (unopened or {}).items() if device in lacks}
        fitting += [(device, target) for device, lack in lacks.items() if lack is None]
        reasons[target.name] = "" if None in lacks.values() else "; ".join(map(str, lacks.values()))
    if not fitting:
        why = "; ".join(f"{target.name}: {reasons[target.name]}" for target in targets)
        raise Unsupported(
            f"device: no module fits {request!r} ({why}); "
            f"build with --target {_kind(next(iter(matching(request))))} on this machine"
        )

    device, chosen = min(
        fitting, key=lambda pair: (list(allowed).index(pair[0]), _is_second_best(pair[1], pair[0]))
    )
    passed_over = {
        target.name: reasons[target.name] or f"{chosen.name} on {device} is faster"
        for target in manifest.targets
        if target is not chosen
    }
    return chosen, Selection(device, allowed[device], chosen.name, chosen.kernels, passed_over)
