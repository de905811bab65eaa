import math
from typing import Any

import numpy as np

from dragon_iree._core.dtypes import ELEMENT_NAMES
from dragon_iree._core.errors import DragonError
from dragon_iree._core.shapes import show
from dragon_iree.runtime.backends.device import Device, no_room
from dragon_iree.runtime.backends.storage import Storage
from dragon_iree.runtime.calls.profile import Usage


def as_bytes(array: np.ndarray) -> np.ndarray:
    return array.reshape(-1).view(np.uint8)


class DeviceArray:
    """A result, on its device. Pass it to later calls, or copy it to the host with `np.asarray`."""

    __slots__ = ("_device", "_dtype", "_shape", "_storage", "_usage")

    def __init__(
        self, device: Device, storage: Storage, shape: tuple[int, ...], dtype: np.dtype, usage: Usage
    ) -> None:
        self._device, self._storage, self._shape, self._dtype, self._usage = (
            device,
            storage,
            shape,
            dtype,
            usage,
        )

    def __del__(self) -> None:
        self._storage.release()

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def dtype(self) -> np.dtype:
        return self._dtype

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self._shape) * self._dtype.itemsize

    @property
    def device(self) -> str:
        return self._device.name

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise DragonError("a DeviceArray cannot be read without a copy; leave out copy=False")
        try:
            host = np.empty(self._shape, self._dtype)
        except MemoryError:
            raise no_room("the host", self.nbytes) from None
        with self._device.lock:
            self._device.download(self._storage.buffer, as_bytes(host))
            self._usage.bytes_from_device += host.nbytes
        return host if dtype is None else host.astype(dtype, copy=False)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy or a pickle is a NumPy array. Two owners of one buffer would each give it back."""
        return np.asarray, (np.asarray(self),)

    def __repr__(self) -> str:
        return f"DeviceArray({ELEMENT_NAMES[self._dtype]}{show(self._shape)} on {self.device})"
