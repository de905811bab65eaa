"""Asks the Vulkan loader about its devices. IREE reports few of their limits to Python."""

import ctypes
import functools
import struct
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

LIBRARY = {"win32": "vulkan-1.dll", "darwin": "libvulkan.1.dylib"}.get(sys.platform, "libvulkan.so.1")
# IREE needs it.
VULKAN_1_3 = 1 << 22 | 3 << 12
KINDS = {1: "integrated", 2: "discrete", 3: "virtual", 4: "software"}
# VkStructureType
INSTANCE_CREATE_INFO, PROPERTIES_1_1, PROPERTIES_2, MATRIX_PROPERTIES = 1, 50, 1000059001, 1000506001
FEATURES_2, FLOAT16_FEATURES = 1000059000, 1000082000
# VkComponentTypeKHR, and VkScopeKHR
F16, F32, SUBGROUP = 0, 1, 3


class Adapter(NamedTuple):
    name: str
    kind: str
    version: tuple[int, int]
    invocations: int
    shared_bytes: int
    buffers: int
    binding_bytes: int
    subgroup: int
    # The sides of the square f16 cooperative matrices with f32 sums.
    matrix_sides: tuple[int, ...] = ()


def _structure(kind: int, size: int, following: Any = None) -> Any:
    """Memory for a structure that starts with sType and pNext. Its own fields start at byte 16."""
    memory = ctypes.create_string_buffer(size)
    struct.pack_into("IP", memory, 0, kind, ctypes.addressof(following) if following else 0)
    return memory


def _word(memory: Any, offset: int) -> int:
    return struct.unpack_from("I", memory, offset)[0]


def _listed(ask: Callable[[Any, Any], int], size: int, kind: int = 0) -> list[bytes]:
    """The answer of a function that is called once for a count, and again for that many structures."""
    count = ctypes.c_uint32()
    ask(ctypes.byref(count), None)
    memory = ctypes.create_string_buffer(struct.pack("I", kind).ljust(size, b"\0") * count.value)
    ask(ctypes.byref(count), memory)
    return [memory.raw[index * size : (index + 1) * size] for index in range(count.value)]


def _matrix_sides(loader: Any, instance: Any, device: Any) -> tuple[int, ...]:
    extensions = _listed(functools.partial(loader.vkEnumerateDeviceExtensionProperties, device, None), 260)
    features = _structure(FEATURES_2, 240, float16 := _structure(FLOAT16_FEATURES, 24))
    loader.vkGetPhysicalDeviceFeatures2(device, features)
    has_types = _word(float16, 16) and _word(features, 16 + 164)  # shaderFloat16, shaderInt16
    if not has_types or not any(each.startswith(b"VK_KHR_cooperative_matrix\0") for each in extensions):
        return ()
    loader.vkGetInstanceProcAddr.restype = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 3)
    ask = loader.vkGetInstanceProcAddr(instance, b"vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR")
    listed = _listed(functools.partial(ask, device), 56, MATRIX_PROPERTIES)
    shapes = [struct.unpack_from("9I", each, 16) for each in listed]
    return tuple(
        sorted(
            {
                m
                for m, n, k, *types, _, scope in shapes
                if (n, k, *types, scope) == (m, m, F16, F16, F32, F32, SUBGROUP)
            }
        )
    )


def _adapter(loader: Any, instance: Any, device: Any) -> Adapter:
    properties = _structure(PROPERTIES_2, 840, more := _structure(PROPERTIES_1_1, 112))
    loader.vkGetPhysicalDeviceProperties2(device, properties)
    # The offsets are those of VkPhysicalDeviceProperties, with its limits.
    basic = properties.raw[16:]
    return Adapter(
        name=basic[20:276].partition(b"\0")[0].decode(errors="replace"),
        kind=KINDS.get(_word(basic, 16), "other"),
        version=(_word(basic, 0) >> 22 & 127, _word(basic, 0) >> 12 & 1023),
        invocations=min(_word(basic, 528), _word(basic, 532)),
        shared_bytes=_word(basic, 512),
        buffers=_word(basic, 372),
        binding_bytes=_word(basic, 324),
        subgroup=_word(more, 64),
        matrix_sides=_matrix_sides(loader, instance, device),
    )


@functools.cache
def adapters() -> tuple[Adapter, ...]:
    """The devices, in the loader's order. There are none without a loader or a driver."""
    try:
        loader = ctypes.CDLL(LIBRARY)
    except OSError:
        return ()
    application, request, instance = (
        _structure(0, 48),
        _structure(INSTANCE_CREATE_INFO, 64),
        ctypes.c_void_p(),
    )
    struct.pack_into("I", application, 44, VULKAN_1_3)
    struct.pack_into("P", request, 24, ctypes.addressof(application))
    if loader.vkCreateInstance(request, None, ctypes.byref(instance)) != 0:
        return ()
    try:
        handles = _listed(functools.partial(loader.vkEnumeratePhysicalDevices, instance), 8)
        return tuple(_adapter(loader, instance, ctypes.c_void_p.from_buffer_copy(each)) for each in handles)
    finally:
        loader.vkDestroyInstance(instance, None)


def absence() -> str:
    """Why there are no devices, and the remedy."""
    try:
        ctypes.CDLL(LIBRARY)
    except OSError:
        return f"{LIBRARY} is missing, so install the Vulkan loader and your GPU's driver"
    return "the Vulkan loader finds no driver, so install your GPU's"
