"""Runs cases on a device against the float64 reference, and reports on them.

It is private. The commands `verify` and `conformance` are its public face.
"""
