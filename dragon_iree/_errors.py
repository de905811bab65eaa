class DragonError(Exception):
    """A refusal. Its message is one line: what came, what was needed, and what to do."""
