"""IREE's devices: choosing and opening one, its memory, and waiting for it."""
