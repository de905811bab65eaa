"""All that the runtime takes from IREE's private module. `tests/test_backends.py` fails if that changes."""

from typing import Any

import iree.runtime as rt


def new_driver(name: str) -> Any:
    """`get_driver` keeps the first one that it makes, and with it that one's count of threads."""
    return rt._binding.create_hal_driver(name)


def silence_leak_report() -> None:
    """At exit IREE's bindings print every object that is still alive."""
    rt._binding.disable_leak_checker()
