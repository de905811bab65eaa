"""The Triton kernels. Upper-case arguments are fixed at build time, except the sizes B and T.

`bh` is b * H + h. The index of its x or value is `bh // share`: `share` is H where the heads share one, and 1
where each has its own.
"""

import importlib.util
from typing import Any


def __getattr__(name: str) -> Any:
    """Triton is an extra, so a file of kernels is imported only when one of them is launched."""
    # pickle and other tools ask every loaded module for names of their own.
    if not (name.isidentifier() and importlib.util.find_spec(f"{__name__}.{name}")):
        raise AttributeError(name)
    return importlib.import_module(f"{__name__}.{name}")
