"""Carries out a launch in Triton's interpreter, once `prepare` has taught it what our kernels need."""

import jax.numpy as jnp
import numpy as np
import triton
import triton.language as tl
from triton.runtime import interpreter
from triton.runtime.interpreter import InterpretedFunction, TensorHandle

from dragon_iree._core.dtypes import DTYPES

# Each kernel's latest launch, and where the arrays of the running one lie.
LATEST, BOUNDS = {}, []


def aggregate(cls, original=triton.aggregate):
    """Triton's own drops a class's methods when they are interpreted."""
    made = original(cls)
    for name, method in vars(cls).items():
        if isinstance(method, InterpretedFunction):
            setattr(made, name, lambda *arguments, method=method: method(*arguments))
    return made


def assembly(text, constraints, operands, *rest, **named):
    from dragon_iree.kernels.triton.bodies import epilogues

    if text in (epilogues.UNLESS_ZERO, epilogues.MARKED, epilogues.UNLESS_MARKED):
        x, by = (each.handle.data.view(np.uint16) for each in operands)
        if text == epilogues.MARKED:
            bits = np.where(by << 1 == 0, 0x8000, x * (x << 1 != 0))
        else:
            bits = x * (by << 1 != 0 if text == epilogues.UNLESS_ZERO else by != 0x8000)
        like = operands[0]
        return tl.tensor(TensorHandle(bits.view(like.handle.data.dtype), like.dtype), like.type)
    if (text := getattr(text, "value", text)).startswith("prefetch"):
        return None
    if text.startswith("rcp.approx"):
        return 1 / operands[0]
    if text.startswith("cos.approx"):
        return tl.cos(*operands), tl.sin(*operands)
    assert text == "shfl.sync.bfly.b32 $0, $1, 0, 31, -1;"
    return operands[0]


def assert_inside(addresses):
    """One access keeps within one of the running launch's arrays."""
    if addresses.size:
        low, high = addresses.min(), addresses.max()
        assert any(start <= low and high < end for start, end in BOUNDS), "an access is out of bounds"


def teach_bf16():
    """The interpreter keeps bf16 as integers, and adds them as such. It also checks no address."""
    numpy_dtype, builder = interpreter._get_np_dtype, interpreter.InterpreterBuilder

    def cast(self, source, kind, rounding=None):
        numbers = source.data
        if rounding == interpreter._ir.ROUNDING_MODE.RTZ:
            assert (source.dtype.scalar, kind.scalar) == (tl.float32, tl.bfloat16)
            numbers = (numbers.view(np.uint32) >> 16 << 16).view(np.float32)
        return TensorHandle(numbers.astype(interpreter._get_np_dtype(kind)), kind.scalar)

    def dot(self, left, right, total, *rest):
        product = left.data.astype(np.float32) @ right.data.astype(np.float32)
        return TensorHandle(product + total.data, total.dtype.scalar)

    def load(self, pointers, mask, other, *rest, **hints):
        assert_inside(pointers.data[mask.data])
        kind = pointers.get_element_ty()
        dtype = interpreter._get_np_dtype(kind)
        fill = (other.data if other else np.zeros(pointers.data.shape, dtype)).view(f"u{dtype.itemsize}")
        loaded = interpreter._interpreter.load(pointers.data, mask.data, fill, fill.dtype)
        return TensorHandle(loaded.view(dtype), kind)

    def store(self, pointers, value, mask, *rest, **hints):
        assert_inside(pointers.data[mask.data])
        interpreter._interpreter.store(pointers.data, value.data.view(f"u{value.data.itemsize}"), mask.data)

    interpreter._get_np_dtype = lambda kind: DTYPES["bf16"] if kind.scalar.is_bf16() else numpy_dtype(kind)
    builder.cast_impl = builder.create_fp_to_fp = cast
    builder.create_dot, builder.create_masked_load, builder.create_masked_store = dot, load, store


def interpret(launch):
    LATEST[launch.name] = launch
    arrays = {
        name: np.full(each.shape, 99 if np.dtype(each.dtype).kind == "i" else np.nan, each.dtype)
        for name, each in (launch.inputs | launch.results).items()
    }
    BOUNDS[:] = map(np.lib.array_utils.byte_bounds, arrays.values())
    pointers = {}
    for name, array in arrays.items():
        if name in launch.inputs:
            array[...] = launch.inputs[name]
        kind = tl.pointer_type(getattr(tl, array.dtype.name))
        pointers[name] = tl.tensor(TensorHandle(np.array([array.ctypes.data], np.uint64), kind), kind)
    with np.errstate(all="ignore"):
        launch.body[(launch.programs,)](**pointers, **launch.scalars, **launch.constants)
    return {name: jnp.array(arrays[name]) for name in launch.results}


def prepare():
    """Before any kernel is imported."""
    triton.aggregate = aggregate
    # The interpreter patches all of triton.language again at each inner call, which takes most of its time.
    interpreter._patch_lang(tl.cdiv.fn)
    InterpretedFunction.__call__ = lambda self, *arguments, **named: self.rewrite()(*arguments, **named)
    # It has no inline assembly either.
    tl.inline_asm_elementwise = assembly
    teach_bf16()
