"""Asks the Vulkan loader about its devices. IREE reports few of their limits to Python."""

import ctypes
import functools
import os
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from dragon_iree._platform import vulkan_structures as vk

LIBRARY = "vulkan-1.dll" if sys.platform == "win32" else "libvulkan.so.1"
# IREE needs it.
VULKAN_1_3 = 1 << 22 | 3 << 12
KINDS = {1: "integrated", 2: "discrete", 3: "virtual", 4: "software"}
# VkComponentTypeKHR, VkScopeKHR and VkShaderStageFlagBits
F16, BF16, F32, SUBGROUP, COMPUTE = 0, 1000141000, 1, 3, 32
PORTABILITY = b"VK_KHR_portability_enumeration"


class Adapter(NamedTuple):
    name: str
    kind: str
    version: tuple[int, int]
    invocations: int
    shared_bytes: int
    buffers: int
    binding_bytes: int
    # The sizes that a compute shader may ask its subgroups to have.
    subgroups: tuple[int, ...]
    # The sides of the square f16 cooperative matrices with f32 sums.
    matrix_sides: tuple[int, ...] = ()
    scalar_block_layout: bool = True
    # Those of bf16.
    bf16_sides: tuple[int, ...] = ()


def _listed(ask: Callable[[Any, Any], int], kind: Any) -> list[Any]:
    """The answer of a function that is called once for a count, and again for that many structures."""
    count = ctypes.c_uint32()
    ask(ctypes.byref(count), None)
    found = (kind * count.value)(*(kind() for _ in range(count.value)))
    ask(ctypes.byref(count), found)
    return list(found)[: count.value]


def _extensions(ask: Callable[..., int], *arguments: Any) -> set[bytes]:
    return {each.extensionName for each in _listed(functools.partial(ask, *arguments, None), vk.Extension)}


def _matrix_sides(loader: Any, instance: Any, device: Any, element: int) -> tuple[int, ...]:
    needed = {b"VK_KHR_cooperative_matrix", *[b"VK_KHR_shader_bfloat16"] * (element == BF16)}
    if needed - _extensions(loader.vkEnumerateDeviceExtensionProperties, device):
        return ()
    loader.vkGetInstanceProcAddr.restype = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 3)
    ask = loader.vkGetInstanceProcAddr(instance, b"vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR")
    sides = {
        each.MSize
        for each in _listed(functools.partial(ask, device), vk.CooperativeMatrix)
        if each.MSize == each.NSize == each.KSize
        and (each.AType, each.BType, each.CType, each.ResultType, each.scope)
        == (element, element, F32, F32, SUBGROUP)
    }
    return tuple(sorted(sides))


def _adapter(loader: Any, instance: Any, device: Any) -> Adapter:
    properties = vk.Properties(subgroups := vk.SubgroupSizeControlProperties())
    loader.vkGetPhysicalDeviceProperties2(device, ctypes.byref(properties))
    model = vk.MemoryModelFeatures(layout := vk.ScalarBlockLayoutFeatures())
    features = vk.Features(float16 := vk.Float16Features(model))
    loader.vkGetPhysicalDeviceFeatures2(device, ctypes.byref(features))
    limits, version = properties.limits, properties.apiVersion
    sizes = range(subgroups.minSubgroupSize, subgroups.maxSubgroupSize + 1)
    runs_matrices = float16.shaderFloat16 and features.shaderInt16 and model.vulkanMemoryModel
    return Adapter(
        name=properties.deviceName.decode(errors="replace"),
        kind=KINDS.get(properties.deviceType, "other"),
        version=(version >> 22 & 127, version >> 12 & 1023),
        invocations=min(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0]),
        shared_bytes=limits.maxComputeSharedMemorySize,
        buffers=limits.maxPerStageDescriptorStorageBuffers,
        binding_bytes=limits.maxStorageBufferRange,
        subgroups=tuple(
            size for size in sizes if size.bit_count() == 1 and subgroups.requiredSubgroupSizeStages & COMPUTE
        ),
        matrix_sides=_matrix_sides(loader, instance, device, F16) if runs_matrices else (),
        bf16_sides=_matrix_sides(loader, instance, device, BF16) if runs_matrices else (),
        scalar_block_layout=bool(layout.scalarBlockLayout),
    )


def _instance(loader: Any) -> Any:
    """None if there is no driver."""
    application, instance = vk.ApplicationInfo(apiVersion=VULKAN_1_3), ctypes.c_void_p()
    request = vk.InstanceCreateInfo(pApplicationInfo=ctypes.pointer(application))
    # IREE asks for the drivers that are not fully conformant too, and they count when it numbers devices.
    if PORTABILITY in _extensions(loader.vkEnumerateInstanceExtensionProperties):
        request.flags, request.enabledExtensionCount = 1, 1
        request.ppEnabledExtensionNames = ctypes.pointer(ctypes.c_char_p(PORTABILITY))
    return (
        instance
        if loader.vkCreateInstance(ctypes.byref(request), None, ctypes.byref(instance)) == 0
        else None
    )


@functools.cache
def keep_loaded() -> int:
    """Has the loader keep its drivers from now on, and returns the process that first asked.

    It unloads them with its last instance, and NVIDIA's cannot be loaded again after about ten times.
    """
    _instance(ctypes.CDLL(LIBRARY))
    return os.getpid()


def owner() -> int | None:
    """The process that started the drivers, if one of ours has."""
    return keep_loaded() if keep_loaded.cache_info().currsize else None


@functools.cache
def adapters() -> tuple[Adapter, ...]:
    """The devices, in IREE's order. There are none without a loader or a driver."""
    if sys.platform == "darwin":
        return ()
    try:
        loader = ctypes.CDLL(LIBRARY)
    except OSError:
        return ()
    if (instance := _instance(loader)) is None:
        return ()
    try:
        handles = _listed(functools.partial(loader.vkEnumeratePhysicalDevices, instance), ctypes.c_void_p)
        return tuple(_adapter(loader, instance, ctypes.c_void_p(each)) for each in handles)
    finally:
        loader.vkDestroyInstance(instance, None)


def absence() -> str:
    """Why there are no devices, and the remedy."""
    if sys.platform == "darwin":
        return "IREE's runtime for macOS has no Vulkan, so use the CPU"
    try:
        ctypes.CDLL(LIBRARY)
    except OSError:
        return f"{LIBRARY} is missing, so install the Vulkan loader and your GPU's driver"
    return "the Vulkan loader finds no driver, so install your GPU's"
