FORKED = (
    "this process was forked from one that had used the GPU's driver, which a fork breaks; "
    "start it with 'spawn' or 'forkserver', or use the CPU"
)


class DragonError(Exception):
    """A refusal. Its message says what came, what was needed and what to do."""


class Unsupported(DragonError):
    """Nothing is broken: this machine lacks the device, or the sizes are past a stated limit."""
