"""Loads a bundle and runs it. It imports neither JAX nor IREE's compiler."""

from dragon_iree.runtime._array import DeviceArray
from dragon_iree.runtime._module import Module, Plan, load
from dragon_iree.runtime.backends import lifetime
from dragon_iree.runtime.backends.selection import devices

__all__ = ["DeviceArray", "Module", "Plan", "devices", "load"]

lifetime.watch()
