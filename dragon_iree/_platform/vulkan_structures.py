"""The structures of Vulkan's C interface that `_vulkan` reads, each as far as it reads it."""

import ctypes
from ctypes import c_char, c_size_t, c_uint32, c_uint64, c_void_p
from typing import Any, ClassVar


def _words(names: str) -> list[tuple[str, Any]]:
    return [(name, c_uint32) for name in names.split()]


class Chained(ctypes.Structure):
    """It starts with its VkStructureType, and points to the next structure of a chain."""

    TYPE: ClassVar[int]
    _fields_: ClassVar[Any] = (("sType", c_uint32), ("pNext", c_void_p))

    def __init__(self, following: "Chained | None" = None, **fields: Any) -> None:
        super().__init__(sType=self.TYPE, pNext=ctypes.addressof(following) if following else None, **fields)


class ApplicationInfo(Chained):
    TYPE = 0
    _fields_ = (
        ("pApplicationName", c_void_p),
        ("applicationVersion", c_uint32),
        ("pEngineName", c_void_p),
        *_words("engineVersion apiVersion"),
    )


class InstanceCreateInfo(Chained):
    TYPE = 1
    _fields_ = (
        ("flags", c_uint32),
        ("pApplicationInfo", ctypes.POINTER(ApplicationInfo)),
        ("enabledLayerCount", c_uint32),
        ("ppEnabledLayerNames", c_void_p),
        ("enabledExtensionCount", c_uint32),
        ("ppEnabledExtensionNames", ctypes.POINTER(ctypes.c_char_p)),
    )


class Extension(ctypes.Structure):
    _fields_ = (("extensionName", c_char * 256), ("specVersion", c_uint32))


class Limits(ctypes.Structure):
    _fields_ = (
        ("images", c_uint32 * 6),
        *_words("maxUniformBufferRange maxStorageBufferRange maxPushConstantsSize"),
        *_words("maxMemoryAllocationCount maxSamplerAllocationCount"),
        ("bufferImageGranularity", c_uint64),
        ("sparseAddressSpaceSize", c_uint64),
        *_words("maxBoundDescriptorSets maxPerStageDescriptorSamplers maxPerStageDescriptorUniformBuffers"),
        ("maxPerStageDescriptorStorageBuffers", c_uint32),
        ("descriptorsAndGraphics", c_uint32 * 34),
        ("maxComputeSharedMemorySize", c_uint32),
        ("maxComputeWorkGroupCount", c_uint32 * 3),
        ("maxComputeWorkGroupInvocations", c_uint32),
        ("maxComputeWorkGroupSize", c_uint32 * 3),
        ("rest", c_size_t * 64),
    )


class Properties(Chained):
    """VkPhysicalDeviceProperties2. Its limits end in room for all that follows them."""

    TYPE = 1000059001
    _fields_ = (
        *_words("apiVersion driverVersion vendorID deviceID deviceType"),
        ("deviceName", c_char * 256),
        ("pipelineCacheUUID", c_char * 16),
        ("limits", Limits),
    )


class SubgroupSizeControlProperties(Chained):
    TYPE = 1000225000
    _fields_ = _words(
        "minSubgroupSize maxSubgroupSize maxComputeWorkgroupSubgroups requiredSubgroupSizeStages"
    )


class Features(Chained):
    """VkPhysicalDeviceFeatures2"""

    TYPE = 1000059000
    _fields_ = (("earlier", c_uint32 * 41), ("shaderInt16", c_uint32), ("later", c_uint32 * 13))


class Float16Features(Chained):
    TYPE = 1000082000
    _fields_ = _words("shaderFloat16 shaderInt8")


class MemoryModelFeatures(Chained):
    TYPE = 1000211000
    _fields_ = _words("vulkanMemoryModel deviceScope availabilityVisibilityChains")


class ScalarBlockLayoutFeatures(Chained):
    TYPE = 1000221000
    _fields_ = _words("scalarBlockLayout")


class CooperativeMatrix(Chained):
    """VkCooperativeMatrixPropertiesKHR"""

    TYPE = 1000506001
    _fields_ = _words("MSize NSize KSize AType BType CType ResultType saturatingAccumulation scope")
