"""`dragon-iree train`. `loop.py` is the part to copy from."""
