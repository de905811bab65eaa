"""`dragon-iree train`, as a script for torchrun. dragon_iree/_trainer/loop.py has the loop, to copy from."""

import sys

from dragon_iree import cli

if __name__ == "__main__":
    sys.argv.insert(1, "train")
    cli.main()
