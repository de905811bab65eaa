"""Writes tensors in the Burn framework's two formats."""

import struct

import cbor2

NAMES = {"float64": "F64", "float32": "F32", "flex32": "Flex32", "float16": "F16", "bfloat16": "BF16"}


def _number(value):
    return bytes([value]) if value < 251 else b"\xfb" + value.to_bytes(2, "little")


def _string(content):
    return _number(len(content)) + content


def record(*fields):
    """A field is an array, or the bytes of constants and of optionals' tags."""
    header = (
        b"f32",
        b"i32",
        b"burn_core::record::file::BinFileRecorder<FullPrecisionSettings>",
        b"0.21.0",
        b"Full",
    )
    content = b"".join(map(_string, header))
    for each in fields:
        if not isinstance(each, bytes):
            sizes = b"".join(map(_number, (each.ndim, *each.shape, list(NAMES).index(each.dtype.name))))
            each = _string(b"0123456789abc") + _string(each.tobytes()) + sizes
        content += each
    return content


def pack(tensors, aligned=True):
    listed, data = {}, b""
    for name, each in tensors.items():
        offsets, data = [len(data), len(data) + each.nbytes], data + each.tobytes()
        listed[name] = {"dtype": NAMES[each.dtype.name], "shape": each.shape, "data_offsets": offsets}
    described = cbor2.dumps({"tensors": dict(sorted(listed.items()))})
    start = b"NRUB" + struct.pack("<HI", 1, len(described)) + described
    return start + bytes(-len(start) % 256 * aligned) + data
