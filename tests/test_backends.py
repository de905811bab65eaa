"""What the runtime takes from other programs. Each test fails when that changes."""

import sys
from pathlib import Path

import iree.runtime as rt
import numpy as np
import pytest

from dragon_iree._platform import cpu, dlpack
from dragon_iree.runtime.backends import iree_internals
from dragon_iree.runtime.backends.device import Device
from tests.commands import python

LEAK = """
import ctypes, sys
from dragon_iree.runtime.backends import iree_internals
ctypes.pythonapi.Py_IncRef(ctypes.py_object(iree_internals.rt.VmInstance()))
if sys.argv[1] == "silent":
    iree_internals.silence_leak_report()
"""


def test_only_irees_private_function_makes_a_second_driver():
    assert rt.get_driver("local-sync") is rt.get_driver("local-sync")
    assert iree_internals.new_driver("local-sync") is not rt.get_driver("local-sync")


@pytest.mark.parametrize("way", ["silent", "as it is"])
def test_irees_report_of_leaks_can_be_silenced(way):
    done = python("-c", LEAK, way)
    assert (done.returncode, "leaked" in done.stderr) == (0, way != "silent")


def test_iree_and_numpy_read_our_dlpack_capsule():
    class Exporter:
        def __dlpack__(self, **options):
            return dlpack.capsule(memory.ctypes.data, memory.size, dlpack.CPU, 0)

    room, device = np.zeros(256, np.uint8), Device.open("cpu")
    memory = room[-room.ctypes.data % 64 :][:128]
    buffer, view = (
        device.hal.from_dlpack_capsule(Exporter().__dlpack__()).get_buffer(),
        np.from_dlpack(Exporter()),
    )
    memory[:], copied = np.arange(128), np.zeros(128, np.uint8)
    device.download(buffer, copied)
    assert (buffer.byte_length(), copied.tolist(), view.tolist()) == (128, *[list(range(128))] * 2)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads Linux's own list")
def test_numpy_reports_the_level_that_linux_does():
    flags = {"sse3", "sse4.1", "sse4.2", *Path("/proc/cpuinfo").read_text().split()}
    assert cpu.level() == next(name for name, needs in cpu.LEVELS.items() if flags >= set(needs.values()))
