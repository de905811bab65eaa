"""Starts each kind of IREE device, and says how it differs from the others."""

import functools
import os
import platform
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import iree.runtime as rt

from dragon_iree._core.errors import FORKED, DragonError
from dragon_iree._platform import cuda, vulkan
from dragon_iree.runtime.backends import iree_internals

MOST_THREADS = 63
# lavapipe ends a shader's loops, with no error, after 65,535 rounds in all. Within this size ours take fewer.
SOFTWARE_AXIS = 30000


@dataclass(frozen=True)
class Backend:
    hal: Any
    host_visible: bool = False
    # Whether a caller stays awake while it waits.
    polls: bool = False
    # Lets the calling thread allocate and load modules.
    enter: Callable[[], None] = lambda: None
    # The most bytes in one tensor, and the most that B, T, D or N may be.
    binding_bytes: int | None = None
    longest_axis: int | None = None
    # A further type of the host memory that the device uses. Without it, CUDA's is slow for the host to read.
    caching: int = 0


def _create(driver: Any, index: int) -> Any:
    return driver.create_device(driver.query_available_devices()[index])


def _yields_its_core() -> bool:
    """Whether a caller that polls leaves its core to a worker. Before Linux 6.19 it keeps its fair share."""
    release = [int(part) for part in re.findall(r"\d+", platform.release())[:2]]
    return platform.system() == "Linux" and release >= [6, 19]


def _cpu(index: int, threads: int | None) -> Backend:
    if threads is None and hasattr(os, "sched_getaffinity"):
        # IREE takes every physical core, even those that this process was told to stay off.
        allowed = len(os.sched_getaffinity(0))
        threads = min(allowed, MOST_THREADS) if allowed != os.cpu_count() else None
    # A driver reads its flags when it is made.
    rt.flags.parse_flags(f"--task_topology_group_count={threads or 0}")
    try:
        driver = iree_internals.new_driver("local-sync" if threads == 1 else "local-task")
    finally:
        rt.flags.parse_flags("--task_topology_group_count=0")
    return Backend(_create(driver, index), host_visible=True, polls=_yields_its_core())


def _cuda_gpu(index: int, threads: int | None) -> Backend:
    if remedy := cuda.missing_link():
        raise DragonError(f"device cuda:{index}: {remedy}")
    # CUDA's stream-ordered pool hands its memory back after every call, which is slow.
    rt.flags.parse_flags("--cuda_async_allocations=false")
    hal = _create(rt.get_driver("cuda"), index)
    enter = functools.partial(cuda.make_current, index)
    return Backend(hal, polls=True, enter=enter, caching=int(rt.MemoryType.HOST_CACHED))


def _vulkan_adapter(index: int, threads: int | None) -> Backend:
    vulkan.keep_loaded()
    adapter = vulkan.adapters()[index]
    software = adapter.kind == "software"
    return Backend(
        _create(rt.get_driver("vulkan"), index),
        polls=not software,
        binding_bytes=adapter.binding_bytes,
        longest_axis=SOFTWARE_AXIS if software else None,
    )


def require_startable(name: str) -> None:
    """A GPU's driver does not survive a fork."""
    owners = {"cuda": cuda.owner(), "vulkan": vulkan.owner()}
    if owners.get(name.partition(":")[0]) not in (None, os.getpid()):
        raise DragonError(f"device {name}: {FORKED}")


def start(name: str, threads: int | None) -> Backend:
    kind, _, index = name.partition(":")
    return {"cpu": _cpu, "cuda": _cuda_gpu, "vulkan": _vulkan_adapter}[kind](int(index or 0), threads)
