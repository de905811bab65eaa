"""Corrections to what IREE 3.14 does, one to a file. Check each when the pin moves."""
