"""What becomes of open devices when the process forks, and when it exits."""

import atexit
import ctypes
import os
import sys
import threading
from typing import Any

from dragon_iree.runtime.backends import drivers, iree_internals
from dragon_iree.runtime.backends.device import Device

EXIT_SECONDS = 30
_held: list[Any] = []


def _before_fork() -> None:
    """The child must not inherit half a call."""
    Device.opening.acquire()
    _held.append(Device.opening)
    for device in list(Device.opened.values()):
        if not isinstance(lock := device.lock, _Inherited):
            lock.acquire()
            _held.append(lock)


def _in_parent() -> None:
    while _held:
        _held.pop().release()


def _in_child() -> None:
    _in_parent()
    for device in list(Device.opened.values()):
        if not isinstance(device.lock, _Inherited):
            _abandon(device)
            device.lock = _Inherited(device)


def _abandon(device: Device) -> None:
    """Freeing a device waits for its threads, which a child lacks. Only a CPU's buffers are plain memory."""
    iree_internals.silence_leak_report()
    holders = [] if device.backend.host_visible else list(device.holders)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object((dict(vars(device)), holders)))


class _Inherited:
    """In a forked child, the lock of a device that the parent opened. Its first use restarts it."""

    def __init__(self, device: Device) -> None:
        self._device, self._lock = device, threading.RLock()

    def __enter__(self) -> None:
        self._lock.acquire()
        try:
            if self._device.lock is self:
                drivers.require_startable(self._device.name)
                self._device.restart()
                self._device.lock = self._lock
        except BaseException:
            self._lock.release()
            raise

    def __exit__(self, *error: object) -> None:
        self._lock.release()


class _Exit:
    """At exit Python ends its daemon threads where they stand, and never frees what they hold.

    Ending one that is inside IREE aborts the process, and NVIDIA's Vulkan driver crashes on a device that is
    still open. So this waits for each device's call, lets no thread start another, and closes the device.
    It acts when it is freed, as that is after every exit handler: one of those may still need a device.
    """

    def __del__(self) -> None:
        if len(sys._current_frames()) > 1:
            # IREE would list what those threads hold as leaks.
            iree_internals.silence_leak_report()
            for device in list(Device.opened.values()):
                if not isinstance(device.lock, _Inherited) and device.lock.acquire(timeout=EXIT_SECONDS):
                    device.close()


def watch() -> None:
    atexit.register(id, _Exit())
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=_before_fork, after_in_parent=_in_parent, after_in_child=_in_child)
