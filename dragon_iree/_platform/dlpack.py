"""Memory on a device, as libraries describe it to each other in the structures of DLPack."""

import ctypes
from ctypes import POINTER, c_int32, c_int64, c_uint8, c_uint16, c_uint64, c_void_p
from typing import Any, ClassVar

CPU, CUDA = 1, 2
UNSIGNED, NAME = 1, b"dltensor"


class _Managed(ctypes.Structure):
    """A DLManagedTensor of one axis, and then the length that its shape points to."""

    _fields_: ClassVar = [
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
        ("manager_ctx", c_void_p),
        ("deleter", c_void_p),
        ("length", c_int64 * 1),
    ]


_allocate = ctypes.PYFUNCTYPE(POINTER(_Managed), ctypes.c_size_t, ctypes.c_size_t)(
    ("PyMem_RawCalloc", ctypes.pythonapi)
)
_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, ctypes.c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)
_pointer = ctypes.PYFUNCTYPE(POINTER(_Managed), ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def address_in(capsule: Any) -> int:
    """The capsule stays its owner's."""
    tensor = _pointer(capsule, NAME).contents
    return tensor.data + tensor.byte_offset


def capsule(address: int, size: int, device_type: int, index: int) -> Any:
    """Bytes that stay their owner's. Whoever takes the capsule frees only this description of them."""
    pointer = _allocate(1, ctypes.sizeof(_Managed))
    tensor = pointer.contents
    tensor.data, tensor.device_type, tensor.device_id = address, device_type, index
    tensor.ndim, tensor.code, tensor.bits, tensor.lanes = 1, UNSIGNED, 8, 1
    tensor.length[0], tensor.shape = size, tensor.length
    tensor.deleter = ctypes.cast(ctypes.pythonapi.PyMem_RawFree, c_void_p)
    return _capsule(pointer, NAME, None)
