"""A GPU picks each token itself, and takes several steps for each wait. Here a CPU is made to do so too."""

import itertools

import jax
import numpy as np
import pytest

from dragon_iree import DragonError, models, runtime
from dragon_iree.models import _batch, _stream, _tail
from dragon_iree.models._sampling import NO_TOKEN, Sampler
from dragon_iree.ops.sampling import sample
from dragon_iree.runtime.calls.bound import Bound
from tests.small_model import V, error, loop

VOCABULARIES = 1, 256, 5003
WAYS = [
    {"temperature": temperature, "top_k": top_k, "top_p": top_p, "min_p": min_p}
    for temperature, top_k, top_p, min_p in itertools.product(
        (0, 0.7, 3, 1e300), (None, 1, 40, 2**200), (None, 0, 0.7), (None, 0.1, 1)
    )
]


@pytest.fixture
def both(monkeypatch):
    """What a call gives with the tokens picked on the device, and on the host."""

    def call(function):
        for on_host in ((), runtime.devices()):
            monkeypatch.setattr(_stream, "SAMPLES_ON_HOST", on_host)
            yield function()

    return call


@pytest.mark.each_device(slow_on_vulkan=True)
def test_the_kernel_and_its_definition_pick_the_hosts_token(setup, needs_vulkan, tmp_path):
    if setup.device == "vulkan":
        needs_vulkan()
    from dragon_iree import compiler

    functions = {
        f"among_{size}": compiler.Function(sample, {"logits": f"f32[B,1,{size}]", "settings": "f32[B,5]"})
        for size in VOCABULARIES
    }
    compiler.build_functions(tmp_path / "out", functions, **setup._asdict(), modules_only=True)
    module = runtime.load(tmp_path / "out", setup.device)
    for size in VOCABULARIES:
        logits = np.random.default_rng(size).standard_normal((len(WAYS), 1, size), np.float32) * 3
        # Ties, with zeros of both signs, and rows that are all negative or not finite.
        logits[::2] = np.minimum(logits[::2].round(), 0)
        logits[::5] -= 1000
        logits[[7, 50, 101], 0, [-1, 0, size // 2]] = np.nan, np.inf, -np.inf
        expected = [[Sampler(**way, seed=row)(logits[row, 0])] for row, way in enumerate(WAYS)]
        settings = np.float32([Sampler(**way, seed=row).settings() for row, way in enumerate(WAYS)])
        found = module.call(f"among_{size}", {"logits": logits, "settings": settings})["result"]
        assert expected.count([NO_TOKEN]) == 3
        np.testing.assert_array_equal(found, expected)
        np.testing.assert_array_equal(jax.jit(sample)(logits, settings), expected)


@pytest.mark.each_device(slow_on_vulkan=True)
def test_steps_are_queued_ahead_and_give_the_hosts_text(int8, setup, both, monkeypatch, caplog):
    model = models.load(int8, setup.device)
    in_turn, queued = Bound._in_turn, []
    monkeypatch.setattr(
        Bound, "_in_turn", lambda self, turns: queued.append(len(turns)) or in_turn(self, turns)
    )

    def generated(count, prompt="abc", **options):
        return both(lambda: "".join(model.generate(prompt, count, temperature=2, seed=1, **options)))

    ahead, stepwise = generated(6, stop="never")
    assert (ahead, caplog.text) == (stepwise, "")
    for options in ({"window": True}, {"top_k": 4, "top_p": 0.9}, {"stop": ahead[3:5]}, {"prompt": "a"}):
        assert len(set(generated(30, **options))) == 1, options
    queued.clear()
    assert len(next(generated(30))) == 30
    # The prompt's three tokens go one by one. A queue stops at the context of 8, as the next step warns.
    assert queued[3:] == [1, 2, 2, 1, 7, 8, 8]


@pytest.mark.each_device(slow_on_vulkan=True)
def test_a_callers_stream_gets_no_step_ahead_and_a_tail_gives_the_hosts_text(small, setup, both, monkeypatch):
    model = models.load(small, setup.device)

    def from_a_stream():
        stream = model.stream()
        return [(each, stream.position) for each in model.generate_tokens([1], 6, seed=0, stream=stream)]

    on_device, on_host = both(from_a_stream)
    assert (on_device, [position for _, position in on_device]) == (on_host, [2, 3, 4, 5, 6, 7])
    monkeypatch.setitem(_tail.LEAST_TOKENS, setup.device, (1, 1))
    for call in (
        lambda: model.generate_batch(["a", "bcd", "ef"], 6, seed=[0, 1, 2], stop="k"),
        # Its tail is folded between two queues.
        lambda: list(model.generate_tokens([1], 45, temperature=2, seed=0)),
    ):
        model.module.reset_profile()
        on_device, on_host = both(call)
        assert on_device == on_host
        assert {"decode_tail", "sample"} <= model.module.profile().keys() - {"decode"}


@pytest.mark.each_device(slow_on_vulkan=True)
def test_a_batch_queues_steps_ahead_and_has_the_bits_of_single_steps(int8, setup, monkeypatch):
    monkeypatch.setattr(_stream, "SAMPLES_ON_HOST", ())
    monkeypatch.setitem(_tail.LEAST_TOKENS, setup.device, (1, 2))
    model = models.load(int8, setup.device)

    def run(ahead):
        """The lengths of the queues, and each row's text and its last state."""
        monkeypatch.setattr(_stream, "AHEAD", ahead)
        batch, queues = _batch.Batch(model.module, gives_states=True), []
        batch._stream._warns_past = None
        texts = {model._continuation([seed], 40, temperature=2, seed=seed): [] for seed in range(3)}
        for each in texts:
            batch.join(each, batch.read(each))
        while not batch.rows[0].finish:
            for each, tokens, _ in batch.step():
                texts[each] += each.advance_by(tokens)
            queues.append(len(tokens))
        return queues, list(texts.values()), np.array(batch.state_of(each, 0)._state["rho.1"])

    (queues, texts, state), (singles, expected, same) = run(7), run(1)
    # The eighth is cut short where the tail is full.
    assert (queues, singles, texts) == ([1, 1, 2, 4, 7, 7, 7, 3, 7, 1], [1] * 40, expected)
    np.testing.assert_array_equal(state, same)


class Replayer:
    """Stands in for CUDA's graphs. Nothing runs before `wait`, and then on the storage that was captured."""

    def __init__(self, executable):
        self.executable, self.queued, self.captured = executable, [], 0
        self.launch = self.queued.extend

    def has(self, name):
        return True

    def capture(self, calls):
        self.captured += 1
        return calls

    def wait(self):
        while self.queued:
            signature, storages = self.queued.pop(0)
            self.executable.submit(signature, self.executable.arguments(signature, storages))


@pytest.mark.parametrize("least", [1, 99])
def test_graphs_give_the_same_text_and_a_later_call_captures_none(int8, monkeypatch, least):
    monkeypatch.setattr(_stream, "SAMPLES_ON_HOST", ())
    monkeypatch.setitem(_tail.LEAST_TOKENS, "cpu", (1, least))
    plain, model = (models.load(int8, "cpu") for _ in range(2))
    graphs = model.module._engine.graphs = Replayer(model.module._engine.executable)
    counts = []
    for seed in range(4):
        expected, found = (list(each.generate_tokens([1, 2], 45, seed=seed)) for each in (plain, model))
        assert found == expected
        counts.append(graphs.captured)
    assert 0 < counts[-2] == counts[-1]


def test_a_prefill_becomes_a_graph_once_its_length_comes_again(small):
    model, tokens = models.load(small, "cpu"), np.random.default_rng(0).integers(V, size=(1, 45))
    graphs = model.module._engine.graphs = Replayer(model.module._engine.executable)
    stream, logits, counts = model.stream(), [], []
    for piece in np.split(tokens, [5, 11, 17, 23, 29, 37], 1):
        logits.append(stream.feed(piece))
        counts.append(graphs.captured)
    assert (counts[:4], list(stream._bound)) == ([0, 0, 0, 1], [("prefill", 8, False)])
    assert error(np.concatenate(logits, 1), loop(tokens)) < 1e-4


def test_logits_that_are_not_finite_are_refused_in_either_place(small, both):
    model = models.load(small, "cpu")

    def spoiled():
        stream = model.stream()
        stream._state["rho.0"] = model.module.to_device(np.full(stream._state["rho.0"].shape, np.nan))
        with pytest.raises(DragonError, match="logits are not finite"):
            next(model.generate_tokens([1], 2, stream=stream))
        return model.module.profile()["decode"].calls, model.module.profile()["sample"].calls

    assert list(both(spoiled)) == [(1, 1), (2, 1)]


def test_a_call_that_fails_within_a_queue_is_named_and_the_device_goes_on(small, monkeypatch):
    monkeypatch.setattr(_stream, "SAMPLES_ON_HOST", ())
    model = models.load(small, "cpu")
    expected, stream = list(model.generate_tokens([1], 5, seed=0)), model.stream()
    signatures = stream._bind("decode", {"tokens": np.int32([[1]])}, True)._signatures
    logits, settings = signatures[1].inputs
    signatures[1] = signatures[1]._replace(inputs=(logits._replace(shape=(1, 1, 2)), settings))
    with pytest.raises(DragonError, match="sample failed on cpu"):
        stream._sampled(np.int32([[1]]), [Sampler()], 4)
    with pytest.raises(DragonError, match="interrupted within an update"):
        stream.feed([1])
    assert list(model.generate_tokens([1], 5, seed=0)) == expected
