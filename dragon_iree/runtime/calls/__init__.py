"""From checked arguments to `Executable.submit`, which every call goes through."""
