"""The table of kernels, and what a bundle says where one does not fit."""

import inspect
import json

import pytest

from dragon_iree import bundle, compiler
from dragon_iree.kernels.registry import KERNELS
from dragon_iree.ops import sampling
from dragon_iree.ops.attention import primitives as attention
from dragon_iree.ops.attention import residuals, tail
from dragon_iree.ops.layer import passes, stack
from dragon_iree.ops.norm import primitives as norm
from dragon_iree.ops.projection import primitives as projection
from tests.commands import dragon_iree

PRIMITIVES = {
    name: each
    for module in (attention, residuals, tail, passes, stack, norm, projection, sampling)
    for name, each in vars(module).items()
    if inspect.isfunction(each) and hasattr(each, "__wrapped__")
}


def test_each_row_serves_a_primitive_and_takes_its_arguments():
    assert {kernel.primitive for kernel in KERNELS} == PRIMITIVES.keys()
    for kernel in KERNELS:
        _, *own = inspect.signature(kernel.launch).parameters.values()
        plain = inspect.signature(PRIMITIVES[kernel.primitive]).parameters.values()
        kinds = [[each.kind for each in side if each.kind != each.VAR_KEYWORD] for side in (own, plain)]
        assert kinds[0] == kinds[1], kernel.primitive
        assert f".{kernel.language}." in kernel.launch.__module__
        assert bool(kernel.supports) == bool(kernel.otherwise)


def test_no_target_has_two_kernels_for_a_primitive():
    rows = [(kernel.primitive, target) for kernel in KERNELS for target in kernel.targets]
    assert len(set(rows)) == len(rows)


@pytest.mark.parametrize(("embd", "reason"), [(16, None), (8200, "D=8200 is past the 8192")])
def test_the_manifest_and_inspect_show_each_fallback(tmp_path, embd, reason):
    options = {"target": "cpu", "entries": "=layer_stateless", "modules_only": True}
    compiler.build(tmp_path / "out", heads=1, embd=embd, latent=2, **options)
    (target,) = bundle.read(tmp_path / "out").manifest.targets
    shown = dragon_iree("inspect", tmp_path / "out").stdout
    if reason is None:
        assert (target.fallbacks, "fallback in" in shown) == ((), False)
        return
    whole = f"{reason} that a workgroup holds, so IREE's own code runs"
    assert target.fallbacks == (bundle.Fallback("layer_norm", whole),)
    assert f"fallback in layer_norm: {whole}" in shown
    as_json = json.loads(dragon_iree("inspect", tmp_path / "out", "--json").stdout)
    assert as_json["targets"][0]["fallbacks"] == [{"primitive": "layer_norm", "reason": whole}]
