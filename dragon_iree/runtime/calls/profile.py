"""What a module has done, by entry point."""

from dataclasses import dataclass


@dataclass
class Usage:
    """Bytes from the device count toward the entry point whose result was read."""

    kernels: str = ""
    dispatches: tuple[str, ...] = ()
    calls: int = 0
    seconds: float = 0.0
    bytes_to_device: int = 0
    bytes_from_device: int = 0
    # Device buffers that had to be allocated, as none could be reused.
    allocations: int = 0

    def reset(self) -> None:
        self.calls = self.bytes_to_device = self.bytes_from_device = self.allocations = 0
        self.seconds = 0.0
