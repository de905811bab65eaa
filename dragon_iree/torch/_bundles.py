import logging
import os

from dragon_iree._frameworks import bundles
from dragon_iree.torch import _library


def use(path: str | os.PathLike[str]) -> None:
    """Has the ops take what they can from this bundle. The latest that fits a call is taken."""
    opened = bundles.read(path)
    if bundles.lacks_a_schedule(opened):
        logging.getLogger("dragon_iree").warning(
            "%s: has no schedule, so on CUDA each call waits and no CUDA graph can hold it; build it again",
            path,
        )
        _library.keep_out_of_graphs()
    bundles.use(opened)
