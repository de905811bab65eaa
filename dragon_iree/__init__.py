"""The two hot operations of the Dragon Hatchling (BDH) model, compiled ahead of time by IREE.

`ops` holds them as JAX functions, `compiler` builds a bundle and `runtime` runs one.
`models` has the whole model. Importing this package imports none of these.
"""

from dragon_iree._core.config import BDHConfig
from dragon_iree._core.errors import DragonError
from dragon_iree._core.pattern import BlockPattern

__version__ = "0.1.0"
__all__ = ["BDHConfig", "BlockPattern", "DragonError"]
