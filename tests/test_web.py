"""`export --target web`: in Node, and its page in headless Chromium."""

import functools
import http.server
import json
import shutil
import threading

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright
from safetensors.numpy import save_file

from dragon_iree import export, models
from dragon_iree._tokenizers.kinds import parse
from tests import exports, texts
from tests.commands import ROOT, execute, succeed
from tests.exports import EXAMPLE, GREEDY, SAMPLED, exported, run
from tests.small_model import SMALL, D, build_small, error, loop
from tests.test_export import FUNCTIONS, WEIGHTS, made, mixed
from tests.test_model import EXPECTED

expect.set_options(timeout=120_000)


@pytest.fixture(autouse=True)
def has_node(request):
    exports.require(request.config, "node")


@pytest.fixture
def web(shared):
    return exported(shared / "example-web", *EXAMPLE, "--target=web")


def printed(folder, program):
    return json.loads(succeed("node", "--input-type=module", "-e", program, cwd=folder))


def test_node_gives_the_greedy_text_and_pythons_for_each_way_to_sample(web, example):
    assert run("node", web / "run.mjs", *GREEDY).stdout == EXPECTED["greedy"].tobytes()
    model = models.load(example, "cpu")
    for options, prompt in SAMPLED:
        exports.generates_as_python_does(["node", web / "run.mjs"], model, options, prompt)
    for flag, message in (
        ("--top-p=2", "top-p: got 2"),
        ("--seed=x", "--seed: got 'x'"),
        ("--colour", "colour"),
    ):
        done = execute("node", web / "run.mjs", flag, input="a")
        assert (done.returncode, done.stdout, done.stderr.count("\n"), message in done.stderr) == (
            1,
            "",
            1,
            True,
        )


def test_streams_neurons_and_a_window_of_a_model_with_every_option(small, shared):
    folder, model = build_small(shared / "small-web", "web", command="export"), models.load(small, "cpu")
    found = printed(
        folder,
        """import { load } from "./bdh.js";
        const model = await load(), stream = model.stream();
        stream.feed(model.encode("bcd"));
        const fork = stream.fork();
        stream.feed([9]);
        stream.close();
        const [again, logits] = [model.stream().feed([1]), fork.feed([4, 5])];
        console.log(JSON.stringify([again, logits, ...fork.neurons].map((each) => Array.from(each))));""",
    )
    assert error(found[:2], loop(np.arange(1, 6)[None])[0, [0, 4]]) < 1e-4
    assert error(found[2:], model.activations(np.arange(1, 6))[0][:, :, -1].reshape(2, -1)) < 1e-4
    options = {"temperature": 2, "seed": 3, "window": True}
    exports.generates_as_python_does(["node", folder / "run.mjs"], model, options, b"abcdefghijk")


@pytest.mark.slow
def test_with_another_tokenizer_both_take_ids_and_give_its_text(tmp_path):
    (tmp_path / "tokenizer.json").write_bytes(content := texts.byte_level())
    embed = np.random.default_rng(0).standard_normal((parse(content).size, D), np.float32)
    save_file(
        SMALL | {"embed.weight": embed, "lm_head": embed.T.copy()},
        checkpoint := tmp_path / "model.safetensors",
    )
    models.build(tmp_path / "bundle", checkpoint, layers=1, target="cpu", modules_only=True)
    model = models.load(tmp_path / "bundle")
    expected = "the" + "".join(model.generate("the", 200, temperature=3, seed=0))
    ids = ",".join(map(str, model.tokenizer.encode("the")))
    for command in (
        ["node", export.model(tmp_path / "web", checkpoint, layers=1, target="web") / "run.mjs"],
        [made(export.model(tmp_path / "c", checkpoint, layers=1, modules_only=True)) / "bdh"],
    ):
        assert (
            run(*command, "--ids", ids, "--max-tokens=200", "--temperature=3", "--seed=0").stdout.decode()
            == expected
        )
        assert "it takes ids" in execute(*command, "--prompt=the").stderr


def test_functions(tmp_path):
    folder = export.functions(tmp_path, FUNCTIONS, weights=WEIGHTS, target="web")
    found = printed(
        folder,
        """import { Module } from "./module.js";
        const x = Float32Array.from({ length: 30 }, (_, index) => Math.sin(index));
        const [module, index] = [await Module.load(), Int32Array.of(0, 7, 299, 300, -1)];
        const results = module.call("mixed", { x, index }, { batch: 2, time: 3 });
        console.log(JSON.stringify(results, (_, each) => (each.buffer ? Array.from(each) : each)));""",
    )
    expected = mixed(
        WEIGHTS, np.sin(np.arange(30, dtype=np.float32)).reshape(2, 1, 3, 5), np.array([0, 7, 299, 300, -1])
    )
    assert max(error(found[name], np.ravel(each)) for name, each in expected.items()) < 1e-5


def test_the_javascript_in_the_docs_runs(web, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "web").symlink_to(web)
    program = (ROOT / "docs" / "web.md").read_text().split("```js\n")[1].split("```")[0]
    assert succeed("node", "--input-type=module", "-e", program, cwd=tmp_path).startswith(
        "O I too, that many land"
    )


@pytest.fixture
def opened(request):
    """Serves a folder, and gives its page. No page may fail, or ask for anything from elsewhere."""
    exports.require(request.config, "chromium")
    servers, faults = [], []

    def open_page(folder, **options):
        handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
        servers.append(server := http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        page, address = browser.new_page(**options), f"http://127.0.0.1:{server.server_port}/"
        page.on("pageerror", faults.append)
        page.on("request", lambda asked: asked.url.startswith(address) or faults.append(asked.url))
        # Notes each value that the progress bar shows.
        page.add_init_script(
            """shown = []; new MutationObserver((all) => shown.push(...all.map((each) => each.target.value)))
            .observe(document, { subtree: true, attributeFilter: ["value"] })"""
        )
        page.goto(address)
        return page

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield open_page
        browser.close()
    for server in servers:
        server.shutdown()
        server.server_close()
    assert faults == []


def test_the_page_on_a_phone_from_the_keyboard(web, opened):
    page = opened(web, viewport={"width": 320, "height": 640})
    status, keys = page.get_by_role("status"), page.keyboard
    expect(status).to_have_text("Ready.")
    shown = page.evaluate("shown")
    assert (len(shown) > 1, shown[-1], len(page.workers)) == (True, 1, 1)
    keys.type("ROMEO:\n")
    for value in ("120", "0"):
        keys.press("Tab")
        keys.type(value)
    keys.press("Enter")
    expect(status).to_have_text("Done.")
    assert page.locator("#output").text_content() == EXPECTED["greedy"].tobytes().decode()
    expect(page.locator("#rate")).to_contain_text("120 tokens, ")
    lit = page.locator("canvas").evaluate_all(
        """(all) => all.map((each) => each.getContext("2d").getImageData(0, 0, each.width, each.height).data
        .filter((red, index) => index % 4 == 0 && red > 100).length / 8192)"""
    )
    assert [f"{share:.0%} fire" for share in lit] == page.locator(".share").all_text_contents()
    assert (len(set(lit)), 0.05 < min(lit) < max(lit) < 0.7) == (6, True)

    markup = "<img src=x onerror=alert(1)><b>" + "w" * 80
    page.get_by_label("Prompt").fill(markup)
    page.get_by_label("Tokens").fill("1000000")
    keys.press("Control+Enter")
    expect(status).to_have_text("Writing.")
    keys.press("Escape")
    expect(status).to_have_text("Stopped.")
    assert (page.locator("#given").text_content(), page.locator("#output *").count()) == (markup, 2)
    assert page.evaluate("document.documentElement.scrollWidth") <= 320


def test_the_page_says_what_is_damaged(web, opened, tmp_path):
    folder = shutil.copytree(web, tmp_path / "web")
    (folder / "weights.bin").write_bytes((web / "weights.bin").read_bytes()[:-4] + b"abcd")
    expect(opened(folder).get_by_role("status")).to_contain_text("weights.bin: is cut short, damaged")
    (folder / "kernels.wasm").unlink()
    expect(opened(folder).get_by_role("status")).to_contain_text("kernels.wasm: the server answered 404")
