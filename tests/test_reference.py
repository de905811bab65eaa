"""The reference and its judge, against values worked out by hand and against finite differences."""

import numpy as np
import pytest

from dragon_iree import BlockPattern, DragonError, reference


def test_recurrent_attention_by_hand():
    query, value = np.array([1.0, 2, 3]).reshape(1, 1, 3, 1), np.array([4.0, 5, 6]).reshape(1, 1, 3, 1)
    arguments = query, value, np.full((1, 1, 1, 1), 10.0), np.array([0.5])
    context, rho = reference.recurrent_attention(*arguments)
    assert reference.recurrent_history(*arguments).ravel().tolist() == [10, 7, 8.5]
    assert context.ravel().tolist() == [10, 14, 25.5]
    assert rho.item() == 13.25


def test_relu_lowrank_by_hand():
    x, weight = np.array([1.0, 2]).reshape(1, 1, 1, 2), np.array([[[1.0, -1, 2], [1, 0, 3]]])
    y = reference.relu_lowrank(x, weight, np.array([[0.5, 0, 0]]), 1.0, np.array([2, 1, 0]))
    assert y.ravel().tolist() == [5, 0, 0]


def slope(loss, inputs, name, direction):
    ahead, behind = (loss(**inputs | {name: inputs[name] + step * direction}) for step in (1e-6, -1e-6))
    return (ahead - behind) / 2e-6


@pytest.mark.parametrize("x_heads", [1, 3])
def test_gradients_are_the_slopes_of_the_forward_loops(x_heads):
    normal = np.random.default_rng(0).standard_normal
    stream, wide, state = (2, x_heads, 11, 4), (2, 3, 11, 5), (2, 3, 5, 4)
    grad_context, grad_rho, grad = normal((2, 3, 11, 4)), normal(state), normal(wide)

    def recurrent(**inputs):
        context, rho = reference.recurrent_attention(**inputs)
        return (context * grad_context).sum() + (rho * grad_rho).sum()

    def lowrank(**inputs):
        return (reference.relu_lowrank(**inputs, threshold=0.1) * grad).sum()

    first = {
        "query": normal(wide),
        "value": normal(stream),
        "rho": normal(state),
        "decay": np.array([0.9, 0, -0.7]),
    }
    second = {"x": normal(stream), "weight": normal((3, 4, 5)), "bias": normal((1, 1, 5))}
    for loss, inputs, gradients in (
        (
            recurrent,
            first,
            reference.recurrent_attention_backward(**first, grad_context=grad_context, grad_rho=grad_rho),
        ),
        (lowrank, second, reference.relu_lowrank_backward(**second, grad=grad, threshold=0.1)),
    ):
        for name, array in inputs.items():
            direction = normal(array.shape)
            assert (gradients[name] * direction).sum() == pytest.approx(
                slope(loss, inputs, name, direction), rel=1e-6
            )


@pytest.mark.parametrize(("dtype", "limit"), [("f32", 2e-5), ("f16", 2e-3), ("bf16", 1e-2)])
def test_judge_holds_each_head_to_its_own_scale(dtype, limit):
    expected = np.ones((1, 2, 8, 8)) * np.array([1000.0, 1])[:, None, None]
    off = np.array([0, limit])[:, None, None]
    assert reference.judge(expected + 0.9 * off, expected, dtype).passed
    assert not reference.judge(expected + 1.1 * off, expected, dtype).passed


def test_judge_never_passes_a_nan_or_a_wrong_shape():
    expected = np.ones((1, 2, 8, 8))
    spoiled = expected.copy()
    spoiled[0, 1, 2, 3] = np.nan
    assert not reference.judge(spoiled, expected, "bf16").passed
    assert not reference.judge(expected[..., :1], expected, "bf16").passed


def test_terms_set_the_scale_only_where_they_can_cancel():
    for size, passes in ((15, True), (16, False)):
        expected = np.zeros((1, 1, size))
        assert reference.judge(expected + 1e-6, expected, "f32", terms=expected + 1).passed == passes


def test_block_pattern():
    assert BlockPattern.dense(4).mask(3).tolist() == [1, 1, 1]
    assert BlockPattern.from_blocks(2, []).mask(3).tolist() == [0, 0, 0]
    assert BlockPattern.from_blocks(2, [2, 0, 2, 7]).mask(5).tolist() == [1, 1, 0, 0, 1]


@pytest.mark.parametrize(
    ("size", "blocks"), [(0, [0]), (2.5, [0]), (True, [0]), (2, [-1]), (2, [0.5]), (2, 3)]
)
def test_block_pattern_refuses(size, blocks):
    with pytest.raises(DragonError, match=r"^block"):
        BlockPattern.from_blocks(size, blocks)
