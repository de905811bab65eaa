"""The cases that break kernels like these, run on a loaded module against the float64 reference.

It is private for now: the tests and the tools in `build_tools/` are its only users.
"""
