"""A target with one of its kernel choices, as the tests name them."""

from typing import NamedTuple


class Setup(NamedTuple):
    target: str
    kernels: str

    @classmethod
    def parse(cls, text):
        return cls(*text.split(":"))

    def __str__(self):
        return f"{self.target}:{self.kernels}"

    @property
    def device(self):
        return self.target.partition("-")[0]

    def dtypes(self, case):
        """Those of the case's that it builds. There may be no compiler to ask; a test compares the two."""
        if self.kernels == "tensor-core" and self.target in ("vulkan-cooperative", "cuda-sm75"):
            halves = ("f16", "bf16") if self.device == "vulkan" else ("f16",)
            return [dtype for dtype in case.dtypes if dtype in halves]
        only_f32 = self.kernels == "codegen" and self.device != "cpu"
        return [dtype for dtype in case.dtypes if dtype == "f32" or not only_f32]

    def bundle(self, case, dtype):
        """Where `dragon-iree conformance build` puts it."""
        return f"{self.target}-{self.kernels}/{case.bundle_name(dtype)}"
