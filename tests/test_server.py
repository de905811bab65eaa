"""`dragon-iree serve` on the loopback address, through the `openai` package."""

import contextlib
import http.client
import json
import re
import select
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import openai
import pytest

from dragon_iree import DragonError, models
from dragon_iree._server.chat import Template
from dragon_iree._server.worker import Job, Worker
from dragon_iree.models import _stream, _tail
from dragon_iree.runtime.calls.bound import Bound
from tests.commands import eventually
from tests.small_model import ODD_DECAY, SMALL, build_small, error, loop, rounded

TEMPLATE = (
    "{% for m in messages %}{{ raise_exception('no role') if not m.role }}k{{ m.content }}{% endfor %}a"
)
# The package says so of /v1/completions.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")
KEY, ENDLESS = "a key", 10**6


@pytest.fixture(scope="module")
def bundle(shared):
    return build_small(shared / "small-cpu", "cpu")


@pytest.fixture(scope="module")
def model(bundle):
    return models.load(bundle, "cpu")


@pytest.fixture(scope="module")
def server(bundle, tmp_path_factory):
    """Its process and its port. It runs three rows, and two more may wait."""
    (template := tmp_path_factory.mktemp("chat") / "template").write_text(TEMPLATE)
    options = (
        "--port=0",
        f"--api-key={KEY}",
        "--batch=3",
        "--queue=2",
        "--threads=1",
        f"--context={2 * ENDLESS}",
    )
    command = [sys.executable, "-m", "dragon_iree", "serve", bundle, *options, f"--chat-template={template}"]
    log = template.with_name("log")
    with (
        log.open("w") as errors,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, text=True) as process,
    ):
        try:
            yield (
                process,
                int(re.fullmatch(r"serving on http://127\.0\.0\.1:(\d+)/v1\n", process.stdout.readline())[1]),
            )
        finally:
            process.send_signal(signal.SIGINT)
            process.wait(30)
    assert not re.search(r"Traceback|socket\.send", log.read_text())


@pytest.fixture
def client(server):
    local = openai.DefaultHttpxClient(trust_env=False)
    with openai.OpenAI(
        base_url=f"http://127.0.0.1:{server[1]}/v1", api_key=KEY, max_retries=0, http_client=local
    ) as own:
        yield own


def posted(port, body, path="/v1/completions", **headers):
    """The connection, for its reply or to leave it."""
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    connection.request(
        "POST",
        path,
        body if isinstance(body, bytes) else json.dumps(body),
        {"Authorization": f"Bearer {KEY}", **headers},
    )
    return connection


def once_there_is_room(client, rows=5):
    def ask():
        with contextlib.suppress(openai.RateLimitError):
            return client.completions.create(model="", prompt="a", n=rows, max_tokens=1)

    return eventually(ask)


def test_completions_are_generates_texts_whoever_else_is_there(client, model, bundle):
    def ask(number):
        options = {"model": "any", "prompt": prompts[number], "max_tokens": 30, "seed": number, **sampling}
        if number % 2:
            return "".join(
                chunk.choices[0].text for chunk in client.completions.create(**options, stream=True)
            )
        return client.completions.create(**options).choices[0].text

    prompts, sampling = (
        ["abc", "k", "jihgfedcbaj", "ee", "bad", "c"] * 3,
        {"temperature": 2, "stop": ["ab", "cc"]},
    )
    with ThreadPoolExecutor(5) as pool:
        found = list(pool.map(ask, range(len(prompts))))
    assert found == model.generate_batch(prompts, 30, seed=range(len(prompts)), **sampling)
    assert [each.id for each in client.models.list()] == [bundle.name]
    reply = client.completions.create(
        model="", prompt=[[0, 1], [2]], n=2, max_tokens=9, seed=5, temperature=2
    )
    expected = model.generate_batch(["ab", "ab", "c", "c"], 9, seed=[5, 6] * 2, temperature=2)
    assert [(each.index, each.text, each.finish_reason) for each in reply.choices] == [
        (index, text, "length") for index, text in enumerate(expected)
    ]
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (3, 36)
    stopped = client.completions.create(
        model="", prompt="ab", seed=5, temperature=2, stop=expected[0][3]
    ).choices[0]
    assert (stopped.text, stopped.finish_reason) == (expected[0].partition(expected[0][3])[0], "stop")


@pytest.mark.parametrize("count", [0, 3])
def test_echo_and_logprobs(client, model, count):
    options = {
        "model": "",
        "prompt": "badge",
        "max_tokens": count,
        "temperature": 0,
        "logprobs": 2,
        "echo": True,
    }
    (choice,), chunks = (
        client.completions.create(**options).choices,
        list(client.completions.create(**options, stream=True)),
    )
    odds = choice.logprobs
    assert (
        choice.text
        == "".join(odds.tokens)
        == "badge" + "".join(model.generate("badge", count, temperature=0))
    )
    assert (odds.token_logprobs[0], odds.top_logprobs[0], odds.text_offset) == (
        None,
        None,
        list(range(5 + count)),
    )
    assert error(odds.token_logprobs[1:], model.score(choice.text)) < 1e-4
    for token, own, likeliest in list(zip(odds.tokens, odds.token_logprobs, odds.top_logprobs, strict=True))[
        5:
    ]:
        assert (len(likeliest), likeliest[token]) == (2, own) == (2, max(likeliest.values()))
    assert "".join(chunk.choices[0].text for chunk in chunks) == choice.text
    assert [each for chunk in chunks for each in chunk.choices[0].logprobs.tokens] == odds.tokens


def test_a_second_turn_does_not_read_the_first_again(client, model):
    messages, options = (
        [{"role": "user", "content": "hedge"}],
        {"model": "", "max_tokens": 6, "temperature": 0},
    )
    first = client.chat.completions.create(
        messages=messages, **options, logprobs=True, top_logprobs=3
    ).choices[0]
    assert first.message.content == "".join(model.generate("khedgea", 6, temperature=0))
    assert [(each.token, len(each.top_logprobs)) for each in first.logprobs.content] == [
        (each, 3) for each in first.message.content
    ]
    messages = [
        {"role": "user", "content": [{"type": "text", "text": f"hedgea{first.message.content}"}]},
        messages[0],
    ]
    *chunks, last = client.chat.completions.create(
        messages=messages, **options, stream=True, stream_options={"include_usage": True}
    )
    expected = "".join(model.generate(f"khedgea{first.message.content}khedgea", 6, temperature=0))
    assert ("".join(each.choices[0].delta.content for each in chunks), chunks[0].choices[0].delta.role) == (
        expected,
        "assistant",
    )
    assert (last.usage.prompt_tokens, last.usage.prompt_tokens_details.cached_tokens) == (20, 12)


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        (b"{", 400, "no valid request"),
        (b"[" * 10**5, 400, "no valid request"),
        (b'{"prompt": "\xff"}', 400, "no valid request"),
        ({}, 400, "`prompt`"),
        ({"prompt": ""}, 400, "at least one token"),
        ({"prompt": [11]}, 400, "got 11"),
        ({"prompt": [2**70]}, 400, "tokens: got"),
        ({"prompt": ["a", 1]}, 400, "prompt: needs"),
        ({"prompt": "xyz"}, 400, "has 'x'"),
        ({"prompt": "a", "max_tokens": 3 * ENDLESS}, 400, "the context is"),
        ({"prompt": "a", "temperature": -1}, 400, "temperature: got"),
        ({"prompt": "a", "logprobs": 99}, 400, "logprobs"),
        ({"prompt": "a", "n": 10**9}, 400, "the limit is 5"),
        ({"prompt": "a", "presence_penalty": 1}, 400, "presence_penalty: is not supported"),
    ],
    ids=lambda each: str(each)[:40],
)
def test_a_bad_request_gets_openais_error(server, body, status, message):
    reply = posted(server[1], body).getresponse()
    assert (reply.status, message in json.load(reply)["error"]["message"]) == (status, True)


def test_the_key_the_size_and_the_path(server, client):
    with pytest.raises(openai.AuthenticationError):
        client.with_options(api_key="another").models.list()
    for connection, status in (
        (posted(server[1], b"", **{"Content-Length": str(2**30)}), 413),
        (posted(server[1], {}, "/v1/embeddings"), 404),
        (posted(server[1], {"messages": [{"role": "", "content": "a"}]}, "/v1/chat/completions"), 400),
    ):
        reply = connection.getresponse()
        assert (reply.status, set(json.load(reply))) == (status, {"error"})
    assert json.load(posted(server[1], {"prompt": "bad"}, "/tokenize").getresponse()) == {"tokens": [1, 0, 3]}
    assert json.load(posted(server[1], {"tokens": [1, 0, 3]}, "/detokenize").getresponse()) == {
        "prompt": "bad"
    }


@pytest.mark.parametrize("streams", [False, True])
def test_a_full_queue_is_refused_and_a_client_that_leaves_frees_its_rows(server, client, streams):
    def is_refused(connection):
        has_replied = select.select([connection.sock], [], [], 0)[0]
        return has_replied and connection.sock.recv(12, socket.MSG_PEEK) == b"HTTP/1.1 429"

    once_there_is_room(client)
    body = {"prompt": "a", "n": 5, "max_tokens": ENDLESS, "stream": streams}
    # Once either is refused, the other has the rows.
    both = [posted(server[1], body) for _ in range(2)]
    eventually(lambda: any(map(is_refused, both)))
    with pytest.raises(openai.RateLimitError, match="5 of its 5 rows"):
        client.completions.create(model="", prompt="a")
    for connection in both:
        connection.close()
    assert len(once_there_is_room(client).choices) == 5


@pytest.mark.slow
def test_memory_stays_flat_over_ten_thousand_requests_of_which_half_leave(server, client):
    def resident_after(count):
        for number in range(count):
            prompt = [int(digit) for digit in str(number)]
            connection = posted(
                server[1], {"prompt": prompt, "stream": True, "max_tokens": ENDLESS if number % 2 else 1}
            )
            with contextlib.closing(connection), connection.getresponse() as reply:
                assert (reply.readline() if number % 2 else reply.read()).startswith(b'data: {"id"')
        return int(Path(f"/proc/{server[0].pid}/statm").read_text().split()[1]) * 4096

    once_there_is_room(client)
    before = resident_after(2000)
    assert resident_after(8000) - before < 4 * 2**20


def results(worker, *continuations):
    """Submits them at once, and gives each one's job and its events."""
    events = [[] for _ in continuations]
    jobs = [Job(each, own.append) for each, own in zip(continuations, events, strict=True)]
    worker.submit(jobs)
    eventually(lambda: all(own and (own[-1].finish or own[-1].error) for own in events))
    return list(zip(jobs, events, strict=True))


def text_of(events):
    return str(events[-1].error or "".join(each.text for each in events))


@pytest.mark.parametrize(("ids", "prompt"), [([1], "b"), ([1, 2], "bc")], ids=["in the batch", "in a prompt"])
def test_a_step_that_fails_ends_its_jobs_and_the_next_ones_run(model, monkeypatch, ids, prompt):
    def result():
        ((_, events),) = results(worker, model._continuation(ids, 3, temperature=0))
        return text_of(events)

    def interrupted(*arguments):
        raise DragonError("the device is lost")

    with Worker(model, 2, 0, 0) as worker:
        with monkeypatch.context() as patch:
            patch.setattr(Bound, "_in_turn", interrupted)
            assert result() == "the device is lost"
        assert result() == "".join(model.generate(prompt, 3, temperature=0))


def test_a_job_that_cannot_start_fails_alone(model):
    first, spoiled, last = (model._continuation([1, 2], 3, temperature=0) for _ in range(3))
    spoiled.waiting[0] = 99
    with Worker(model, 3, 0, 0) as worker:
        found = [text_of(events) for _, events in results(worker, first, spoiled, last)]
    assert "got 99" in found.pop(1)
    assert found == ["".join(model.generate("bc", 3, temperature=0))] * 2


def test_short_prompts_join_together_and_long_ones_leave_steps_between(model, monkeypatch):
    monkeypatch.setattr("dragon_iree._server.worker.PROMPT_TOKENS", 4)
    with Worker(model, 5, 0, 0) as worker:
        rows = []
        worker.notify = lambda: rows.append(len(worker._running))
        results(worker, *(model._continuation([1] * length, 9) for length in (1, 2, 1, 6, 1)))
    assert rows[:4] == [3, 4, 5, 5]


@pytest.mark.each_device(slow_on_vulkan=True)
@pytest.mark.parametrize("least", [1, 99], ids=["with a tail", "without"])
def test_a_cached_state_has_no_step_past_its_rows_stop(int8, setup, monkeypatch, least):
    monkeypatch.setattr(_stream, "SAMPLES_ON_HOST", ())
    monkeypatch.setitem(_tail.LEAST_TOKENS, setup.device, (1, least))
    model = models.load(int8, setup.device)
    with Worker(model, 8, 0, 2**20) as worker:
        rows = (model._continuation([seed], 40, temperature=9, seed=seed, stop=[0]) for seed in range(8))
        found = results(worker, *rows)
    steps = model.module.profile()["sample"].calls
    assert (steps > max(len(events) for _, events in found)) == (least == 1)
    for job, _ in found:
        state = worker._prefixes.longest(tuple(job.ids))
        expected = loop(np.array([job.ids]), tensors=rounded(SMALL), decay=ODD_DECAY)[0, -1:]
        assert state.position == len(job.ids) - 1
        assert error(state.feed(job.ids[-1:]), expected) < 1e-4


@pytest.mark.each_device(slow_on_vulkan=True)
def test_other_requests_change_no_bit_of_a_batch_invariant_row(small, setup, monkeypatch):
    monkeypatch.setitem(_tail.LEAST_TOKENS, setup.device, (1, 3))
    model = models.load(small, setup.device)

    def logits(invariant):
        """Those that one request's tokens are picked from: alone, and then among others."""
        seen = [], []
        with Worker(model, 6, 0, 2**20, invariant=invariant) as worker:
            for own, others in zip(seen, (0, 5), strict=True):
                row = model._continuation([1, 2, 3, 4, 5, 6], 12, temperature=2, seed=0)
                row.sampler = lambda logits, own=own, pick=row.sampler: own.append(logits) or pick(logits)
                # The first of the others leaves a state that the row could go on from.
                neighbours = (model._continuation([1, 2, 3], 3 + 2 * each) for each in range(others))
                results(worker, *neighbours, row)
        return np.array(seen)

    alone, among = logits(True)
    np.testing.assert_array_equal(among, alone)
    monkeypatch.setattr(_stream, "SAMPLES_ON_HOST", (model.module.selection.device,))
    assert 0 < error(*logits(False)) < 1e-4


def test_a_template_runs_in_a_sandbox_and_a_message_stays_text():
    message = {"role": "user", "content": "{{ 7 * 7 }}"}
    assert (
        Template("{{ bos_token }}{{ messages[0].content }}", {"bos_token": "<s>"}).render([message])
        == "<s>{{ 7 * 7 }}"
    )
    for source in ("{{ messages.__class__.__mro__ }}", "{{ messages.pop() }}", "{{ 'a' * 3000000 }}"):
        with pytest.raises(DragonError, match="the chat template refuses them"):
            Template(source, {}).render([message])
