"""Reads the two formats of the Burn framework. Each reader raises ValueError with the cause."""

import math
import struct
from typing import Any

import ml_dtypes
import numpy as np

# In the order of Burn's DType, whose place a record stores. Flex32 is stored as f32.
DTYPES: dict[str, Any] = {
    "F64": "<f8",
    "F32": "<f4",
    "Flex32": "<f4",
    "F16": "<f2",
    "BF16": ml_dtypes.bfloat16,
}
PACK = b"NRUB"
RECORD = tuple(bytes([len(name)]) + name for name in (b"f64", b"f32", b"f16", b"bf16", b"half::"))
# A record has no names, so the count of its parameters tells the model.
NORM = "norm.gamma", "norm.beta", "norm.alpha", "norm.shift"
LAYOUTS = {
    len(names): names
    for between in ((), NORM, (*NORM, "rwkv_time_decay"))
    for names in [("embed.weight", *between, "encoder", "encoder_v", "decoder", "lm_head")]
}
CUT_SHORT = "it is cut short"


def is_record(head: bytes) -> bool:
    """A record starts with the names of its float type, its integer type and its recorder."""
    return head.startswith(RECORD) or (b"burn" in head[:48] and b"Recorder" in head and head[0] < 32)


def _array(data: memoryview, dtype: Any, shape: Any) -> np.ndarray:
    if not (
        isinstance(shape, list) and len(shape) <= 8 and all(type(each) is int and each >= 0 for each in shape)
    ):
        raise ValueError("a tensor has no valid shape")
    if not (isinstance(dtype, str) and dtype in DTYPES):
        raise ValueError(f"a tensor has the type {dtype}, and needs one of {', '.join(DTYPES)}")
    if math.prod(shape) * np.dtype(DTYPES[dtype]).itemsize != len(data):
        raise ValueError("a tensor's size is not that of its shape")
    return np.frombuffer(data, DTYPES[dtype]).reshape(shape)


class _Bincode:
    def __init__(self, content: bytes) -> None:
        self.rest = memoryview(content)

    def take(self, count: int) -> memoryview:
        if count > len(self.rest):
            raise ValueError(CUT_SHORT)
        taken, self.rest = self.rest[:count], self.rest[count:]
        return taken

    def number(self) -> int:
        if (first := self.take(1)[0]) > 253:
            raise ValueError("it holds a number that is not bincode's")
        return first if first < 251 else int.from_bytes(self.take(2 ** (first - 250)), "little")

    def string(self) -> memoryview:
        return self.take(self.number())


def read_record(content: bytes) -> dict[str, np.ndarray]:
    """A `.bin` of BinFileRecorder."""
    source, arrays = _Bincode(content), []
    for _ in range(5):
        source.string()
    while source.rest:
        # A constant or an absent optional is a 0, and how many there are differs between Burn's versions.
        # An optional that is present starts with a 1. Anything else is the length of a parameter's id.
        if source.rest[0] < 2:
            source.take(1)
            continue
        _, data, rank = source.string(), source.string(), source.number()
        shape, kind = [source.number() for _ in range(min(rank, 9))], source.number()
        arrays.append(_array(data, dict(enumerate(DTYPES)).get(kind, kind), shape))
    if len(arrays) not in LAYOUTS:
        counts = " or ".join(map(str, LAYOUTS))
        raise ValueError(
            f"it holds {len(arrays)} parameters, and a plain BDH has {counts}, "
            f"so {CUT_SHORT} or has other parts"
        )
    return dict(zip(LAYOUTS[len(arrays)], arrays, strict=True))


def read_pack(content: bytes) -> dict[str, np.ndarray]:
    """A `.bpk`."""
    import cbor2

    source = _Bincode(content)
    _, version, length = struct.unpack("<4sHI", source.take(10))
    if version != 1:
        raise ValueError(f"it is a burnpack of version {version}, and this release reads 1")
    described = source.take(length)
    try:
        listed = cbor2.loads(bytes(described))["tensors"]
        tensors = {
            name: (*each["data_offsets"], each["dtype"], each["shape"]) for name, each in listed.items()
        }
        size = max((end for _, end, _, _ in tensors.values()), default=0)
        # Later files start their data on a multiple of 256, and the version does not tell them apart.
        padding = -(10 + length) % 256
        if len(source.rest) != size or not any(source.rest[:padding]):
            source.take(padding)
        data = source.take(size)
        return {name: _array(data[start:end], *kind) for name, (start, end, *kind) in tensors.items()}
    except (cbor2.CBORError, KeyError, TypeError, AttributeError, OverflowError):
        raise ValueError("its list of tensors is damaged") from None
