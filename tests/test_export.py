"""`export` as a C library: its text and bits beside Python's, on each target, and under sanitizers."""

import ctypes
import os
import re
import shutil
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from filelock import FileLock

from dragon_iree import DragonError, compiler, export, models, ops, runtime
from dragon_iree._core.dtypes import ELEMENTS
from tests import exports
from tests.commands import FORMAT_1, ROOT, execute, succeed
from tests.exports import EXAMPLE, GREEDY, SAMPLED, STRICT, Buffer, Library, blank, buffer, exported, run
from tests.small_model import V, build_small, error, loop
from tests.test_model import EXPECTED

C = ROOT / "tests" / "c"
RANDOM = np.random.default_rng(0)
# Its layers' names do not sort as their numbers do.
OTHER = "--layers=11", "--weights=int8", "--state=bf16", "--modules-only"


@pytest.fixture(autouse=True)
def has_a_compiler(request):
    exports.require(request.config, "cc", "make")


def made(folder, *goals):
    with FileLock(f"{folder}.lock"):
        succeed("make", "-C", folder, f"CFLAGS={STRICT}", *goals)
    return folder


@pytest.fixture
def example_c(shared):
    return made(exported(shared / "example-c", *EXAMPLE, "--modules-only"))


@pytest.fixture
def small_c(shared):
    return made(build_small(shared / "small-c", "cpu", command="export"))


@pytest.fixture
def other_c(shared):
    return made(build_small(shared / "other-c", "cpu", *OTHER, "--name=other", command="export"))


def random_inputs(entry, batch, time):
    return {
        each.name: (
            RANDOM.integers(4, size=shape) if each.dtype == "i32" else RANDOM.uniform(-1, 1, shape)
        ).astype(ELEMENTS[each.dtype])
        for each in entry.inputs
        for shape in [each.shape_at(batch, time)]
    }


def has_the_modules_bits(library, module, entry, batch, time):
    inputs = random_inputs(entry, batch, time)
    expected = {name: np.asarray(each).tobytes() for name, each in module.call(entry.name, inputs).items()}
    aliases = module.manifest.targets[0].aliases.get(
        entry.name, ["rho"] * (entry.op == "recurrent_attention")
    )
    header = re.findall(r"bdh_entry_(\w+),", library.header)
    for in_place in ((), aliases):
        assert library.results(header.index(entry.name), entry, batch, time, inputs, in_place) == expected, (
            entry.name
        )


def test_the_example_gives_the_greedy_text_and_pythons_for_each_way_to_sample(example_c, example):
    for more in (["--threads=1"], ["--threads=3", "--piece=512"]):
        done = run(example_c / "bdh", *GREEDY, *more)
        assert (done.stdout, b"tokens per second" in done.stderr) == (EXPECTED["greedy"].tobytes(), True)
    model = models.load(example, "cpu")
    for options, prompt in SAMPLED:
        exports.generates_as_python_does(
            [example_c / "bdh", "--piece=512", "--threads=1"], model, options, prompt
        )


def test_the_program_is_small_and_the_library_has_no_state_and_only_prefixed_names(example_c, other_c):
    assert (example_c / "bdh").stat().st_size < 300_000
    needed = re.findall(r"NEEDED.*\[(\w+)", succeed("readelf", "-d", example_c / "bdh"))
    assert set(needed) <= {"libc", "libm"}
    symbols = succeed("objdump", "-t", other_c / "libother.a").splitlines()
    assert [
        each for each in symbols if re.search(r" O (\.data|\.bss|\*COM\*)", each) and ".rel.ro" not in each
    ] == []
    names = [each.split()[-1] for each in symbols if each[17:18] == "g"]
    assert {each.partition("_")[0] for each in names} == {"other"}


def test_bad_flags_and_files_get_one_line(example_c, tmp_path):
    (tmp_path / "weights.bin").write_bytes((example_c / "weights.bin").read_bytes()[:-1])
    for arguments, message in (
        (["--prompt="], "prompt: needs at least one token"),
        (["--temperature", "nan"], "--temperature: got 'nan'"),
        (["--top-k=0"], "--top-k: got '0'"),
        (["--max-tokens=-1"], "--max-tokens: got '-1'"),
        (["--prompt=a", "--stop="], "--stop: has an empty string"),
        (["--ids=1,256"], "--ids: needs ids from 0 to 255"),
        (["--device=cuda"], "runs only on the cpu"),
        (["--seed"], "has no value"),
        (["--colour=red"], "--colour: is no option"),
        (["--self-test"], "there is no test vector"),
        ([tmp_path], "cut short"),
        ([tmp_path / "absent"], "No such file"),
    ):
        done = execute(example_c / "bdh", *arguments, input="")
        assert (done.returncode, done.stdout, done.stderr.count("\n"), message in done.stderr) == (
            1,
            "",
            1,
            True,
        ), done.stderr
    assert (
        "cannot write the output"
        in execute("sh", "-c", '"$0" --prompt a >/dev/full', example_c / "bdh").stderr
    )


def test_characters_a_window_and_the_self_test(small_c, small):
    model = models.load(small, "cpu")
    for window in ({}, {"window": True}):
        options = {"temperature": 2, "seed": 3, **window}
        exports.generates_as_python_does([small_c / "bdh"], model, options, b"abcdefghijk")
    assert execute(small_c / "bdh", "--prompt=a").stderr.count("past the 8 tokens") == 1
    assert succeed(small_c / "bdh", "--self-test").endswith("25 passed, 0 failed\n")


def test_the_self_test_fails_where_a_kernel_gets_other_weights(small_c, tmp_path):
    library, checks = Library(small_c, tmp_path), (small_c / "checks.bin").read_bytes()
    memory = blank(library.sizes["SELF_TEST_BYTES"])

    def outcome(checks):
        return library("self_test", library.module, checks, len(checks), buffer(memory), None, None)

    assert (outcome(checks), outcome(checks[:-4] + b"abcd")[:20]) == ("no error", "the contents are not")
    library.weights[:64].view(np.float32)[:] *= 1.01
    assert "is wrong" in outcome(checks)


def test_each_entry_point_and_any_feed_have_the_bits_of_the_vmfb(
    small_c, small, example_c, example, tmp_path
):
    library, model = Library(small_c, tmp_path), models.load(small, "cpu")
    for entry in model.module.manifest.entries[:3]:
        for batch, time in ((1, 2), (3, 67)):
            has_the_modules_bits(library, model.module, entry, batch, time)
    (tmp_path / "large").mkdir()
    for own, theirs, counts in (
        (library, model, (1, 4, 5, 513, 1030)),
        (Library(example_c, tmp_path / "large"), models.load(example, "cpu"), (70, 2)),
    ):
        (stream, _state), twin = own.stream(), theirs.stream()
        for tokens in (RANDOM.integers(V, size=count) for count in counts):
            assert own.feed(stream, tokens).tobytes() == twin.feed(tokens, last=True).tobytes()


def test_saved_streams_are_pythons_files(small_c, small, other_c, shared, tmp_path):
    for name, folder, bundle in (
        ("bdh", small_c, small),
        ("other", other_c, build_small(shared / "other", "cpu", *OTHER)),
    ):
        library, model = Library(folder, tmp_path, name), models.load(bundle, "cpu")
        (stream, _state), twin = library.stream(), model.stream()
        for tokens in ([1, 2, 3, 4, 5, 6], [7]):
            library.feed(stream, tokens)
            twin.feed(tokens, last=True)
        twin.save(tmp_path / "python")
        assert library("stream_save_file", stream, bytes(tmp_path / name)) == "no error"
        assert (tmp_path / name).read_bytes() == (tmp_path / "python").read_bytes()
        (rows := model.stream(2)).feed([[1, 2, 3], [4]])
        rows.save(tmp_path / "rows")
        for row in (0, 1):
            assert library("stream_restore_file", stream, bytes(tmp_path / "rows"), row) == "no error"
            expected = model.restore(tmp_path / "rows").fork([row]).feed([5], last=True)
            assert library.feed(stream, [5]).tobytes() == expected.tobytes()
    assert "of another model" in library("stream_restore_file", stream, bytes(tmp_path / "bdh"), 0)
    later = (tmp_path / "other").read_bytes().replace(b'"format":"1"', b'"format":"3"')
    assert "a later format" in library("stream_restore", stream, later, len(later), 0)


def test_the_released_saved_streams_open_in_c(small_c, small, tmp_path):
    """Their weights' file was laid out otherwise, so each gets this one's SHA-256."""
    library, identity = Library(small_c, tmp_path), models.load(small, "cpu").module.manifest.weights.sha256
    stream, _state = library.stream()
    for name, row, count in (("state", 0, 5), ("ragged", 1, 2)):
        content = (FORMAT_1.with_name("format-2") / f"{name}.safetensors").read_bytes()
        content = re.sub(rb'(?<="weights":")\w{64}', identity.encode(), content)
        assert library("stream_restore", stream, content, len(content), row) == "no error"
        assert error(library.feed(stream, [count + 1]), loop(np.arange(1, count + 2)[None])[0, -1]) < 1e-4


@pytest.mark.parametrize("sanitizers", ["address,undefined", "thread"])
def test_every_call_under_the_sanitizers(small_c, tmp_path, sanitizers):
    options = "-g", "-O1", f"-fsanitize={sanitizers}", "-fno-sanitize-recover=all", "-pthread", f"-I{small_c}"
    library = *(small_c / "src").glob("*.c"), small_c / "kernels.o", "-lm"
    succeed("cc", *options, C / "library_test.c", *library, "-o", tmp_path / "test")
    succeed(
        "cc",
        *options,
        *(small_c / "examples" / each for each in ("main.c", "generate.c")),
        *library,
        "-o",
        tmp_path / "bdh",
    )
    assert succeed(tmp_path / "test", cwd=small_c) == "all held\n"
    generate = "--prompt=abcdefghijk", "--window", "--stop=abcd", "--top-p=0.9", "--piece=6", "--seed=0"
    for arguments in (["--self-test"], generate):
        succeed(tmp_path / "bdh", small_c, "--threads=3", *arguments)


@pytest.mark.slow
def test_fuzzing_what_the_library_parses(small_c, small, tmp_path, request):
    exports.require(request.config, "clang")
    (seeds := tmp_path / "seeds").mkdir()
    (stream := models.load(small, "cpu").stream(2)).feed([[1, 2], [3]])
    stream.save(seeds / "ragged")
    stream.fork([0]).save(seeds / "plain")
    # Without a checksum, a changed file gets to the end.
    for path in list(seeds.iterdir()):
        path.with_suffix(".unchecked").write_bytes(path.read_bytes().replace(b"sha256", b"sha000"))
    shutil.copy(small_c / "weights.bin", seeds)
    options = "-O1", "-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all", f"-I{small_c}"
    succeed(
        "clang",
        *options,
        C / "fuzz.c",
        *(small_c / "src").glob("*.c"),
        small_c / "kernels.o",
        "-o",
        tmp_path / "fuzz",
    )
    # libFuzzer limits the peak resident size, which a process inherits from its parent, pytest.
    # AddressSanitizer sets the same limit on the fuzzer's own memory.
    environment = {**os.environ, "ASAN_OPTIONS": "hard_rss_limit_mb=2048"}
    flags = "-runs=20000", "-seed=1", "-rss_limit_mb=0", "-malloc_limit_mb=2048"
    done = execute(
        tmp_path / "fuzz", *flags, f"-artifact_prefix={tmp_path}/", seeds, cwd=small_c, env=environment
    )
    assert (done.returncode, "Done 20000 runs" in done.stderr) == (0, True), done.stderr[-3000:]


def test_two_models_in_one_program_in_cpp_with_cmake(small_c, other_c, small, tmp_path, request):
    exports.require(request.config, "cmake", "c++")
    (tmp_path / "CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 3.16)\nproject(both C CXX)\nadd_subdirectory({small_c} one)\n"
        f"add_subdirectory({other_c} two)\nadd_executable(both {C / 'two_models.cpp'})\n"
        "target_compile_options(both PRIVATE -Wall -Wextra -Wpedantic -Werror)\n"
        "target_link_libraries(both bdh other)\n"
    )
    succeed("cmake", "-S", tmp_path, "-B", tmp_path / "build")
    succeed("cmake", "--build", tmp_path / "build")
    first, second = map(
        float, succeed(tmp_path / "build" / "both", small_c / "weights.bin", other_c / "weights.bin").split()
    )
    assert (first == pytest.approx(loop(np.array([[1, 2, 3]]))[0, -1, 0], rel=1e-4), second != first) == (
        True,
        True,
    )
    assert " 0 failed" in succeed(tmp_path / "build" / "one" / "bdh", "--self-test")


def test_the_c_in_the_docs_runs(example_c, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "c").symlink_to(example_c)
    page = (ROOT / "docs" / "embedding.md").read_text()
    (tmp_path / "story.c").write_text(re.search(r"```c\n(.*?)```", page, re.DOTALL)[1])
    command = re.search(r"^cc .*", page, re.MULTILINE)[0]
    assert EXPECTED["greedy"].tobytes().decode().endswith(succeed("sh", "-c", command, cwd=tmp_path)[:120])


@pytest.mark.slow
def test_clang_tidy_finds_nothing(small_c):
    sources = [each for folder in ("src", "examples") for each in (small_c / folder).glob("*.c")]
    tidy = Path(sys.executable).with_name("clang-tidy"), f"--config-file={ROOT / '.clang-tidy'}", "--quiet"
    succeed(*tidy, *sources, "--", "-std=c99", f"-I{small_c}")


BOARDS = {
    "x86_64": ("cc", "qemu-x86_64 -cpu qemu64"),
    "aarch64": ("aarch64-linux-gnu-gcc", "qemu-aarch64 -L /usr/aarch64-linux-gnu"),
    "armv7": ("arm-linux-gnueabihf-gcc", "qemu-arm -L /usr/arm-linux-gnueabihf"),
    "riscv64": ("riscv64-linux-gnu-gcc", "qemu-riscv64 -L /usr/riscv64-linux-gnu"),
    "cortex-m": ("arm-none-eabi-gcc", "qemu-arm"),
}


@pytest.mark.slow
@pytest.mark.parametrize("board", BOARDS)
def test_each_board_gives_the_greedy_text(board, tmp_path, request):
    (cc, qemu), greedy = BOARDS[board], EXPECTED["greedy"].tobytes()
    exports.require(request.config, cc, qemu.split()[0])
    folder = made(exported(tmp_path / "out", *EXAMPLE, f"--target=cpu-{board}", "--modules-only"))
    program, is_bare = (folder / "bdh", *GREEDY, "--threads=1", "--piece=8"), board in ("riscv64", "cortex-m")
    if board != "cortex-m":
        count = 2 if is_bare or board == "x86_64" else 120
        assert run(*qemu.split(), *program, f"--max-tokens={count}").stdout == greedy[: 7 + count]
    if board == "x86_64":
        assert run(*program).stdout == greedy
    if is_bare:
        made(folder, "board", f"START={C / 'start.c'}")
        assert re.search(r" r weights$", succeed(cc.replace("gcc", "nm"), folder / "board"), re.MULTILINE)
        assert run(*qemu.split(), folder / "board").stdout == greedy


def test_a_cpu_that_lacks_the_targets_features_gets_a_message(example_c, request):
    exports.require(request.config, "qemu-x86_64")
    done = execute("qemu-x86_64", "-cpu", "qemu64", example_c / "bdh", "--prompt=a")
    assert (done.returncode, "this CPU lacks instructions" in done.stderr) == (1, True)


def test_the_ops_have_the_bits_of_the_vmfb_and_check_their_arguments(bundle, tmp_path):
    module = runtime.load(bundle, "cpu")
    names = (
        "relu_lowrank",
        "recurrent_attention",
        "recurrent_attention_backward",
        "recurrent_attention_reset_lengths",
    )
    entries = ",".join(f"={each}" for each in names)
    folder = made(exported(tmp_path / "out", "--heads=3", "--embd=8", "--latent=16", f"--entries={entries}"))
    assert " 0 failed" in succeed(folder / "bdh", "--self-test")
    assert "holds no model" in execute(folder / "bdh", "--prompt=a").stderr
    library = Library(folder, tmp_path)
    for entry in (each for each in module.manifest.entries if each.name in names[:3]):
        has_the_modules_bits(library, module, entry, 2, 67)

    def outcome(batch=1, time=1, changed=0, change=lambda own, first: own):
        arrays = [blank(2048) for _ in range(7)]
        buffers = list(map(buffer, arrays))
        buffers[changed] = change(buffers[changed], buffers[0])
        return library("run_relu_lowrank", library.module, batch, time, *buffers)

    assert outcome() == "no error"
    for arguments, message in (
        ((0, 1), "at least 1"), ((2**13, 2**13), "at most 2^26"), ((2**63, 2), "at most 2^26"),
        ((1, 11), "smaller"),
        ((1, 1, 1, lambda own, first: Buffer(own.data + 4, 2000)), "not aligned"),
        ((1, 1, 2, lambda own, first: Buffer(None, 2000)), "is NULL"),
        ((1, 1, 5, lambda own, first: first), "overlaps"),
    ):  # fmt: skip
        assert message in outcome(*arguments)
    assert library.raw("scratch_bytes", ctypes.c_size_t, 99, 1, 1) == ctypes.c_size_t(-1).value


def mixed(weights, x, index):
    table = np.linspace(-1, 1, 300, dtype=np.float32)
    y = ops.relu_lowrank(x, weights["w"], mask=np.arange(6) % 3 > 0)
    picked = jnp.asarray(table)[index] + jnp.where(table[:5] < -0.99, 1, jnp.tanh(x[0, 0, 0]))
    return {"y": y, "mean": jnp.exp(y).mean(), "picked": picked, "index": index, "zeros": jnp.zeros(9)}


FUNCTIONS = {
    "mixed": compiler.Function(mixed, {"x": "f32[B,1,T,5]", "index": "i32[5]"}),
    "fixed": compiler.Function(lambda weights, x: jnp.sin(x) * weights["w"][0, 0], {"x": "f32[6]"}),
}
WEIGHTS = {"w": np.random.default_rng(1).standard_normal((2, 5, 6), np.float32) / 4}


def test_functions_with_weights_and_constants(tmp_path):
    folder = made(export.functions(tmp_path / "out", FUNCTIONS, weights=WEIGHTS))
    assert " 0 failed" in succeed(folder / "bdh", "--self-test")
    compiler.build_functions(tmp_path / "bundle", FUNCTIONS, weights=WEIGHTS, target="cpu", modules_only=True)
    library, module = Library(folder, tmp_path), runtime.load(tmp_path / "bundle", "cpu")
    for entry in module.manifest.entries:
        has_the_modules_bits(library, module, entry, 3, 9)


def test_a_function_of_one_kernel_and_what_is_refused(tmp_path):
    def write(function=lambda x: x + 1, folder=tmp_path / "out", **options):
        return export.functions(folder, {"bdh_f": compiler.Function(function, {"x": "f32[B]"})}, **options)

    assert "passed bdh_f, result" in succeed(made(write(name="one")) / "one", "--self-test")
    (tmp_path / "out" / "mine.c").write_text("kept")
    assert "passed bdh_f, result" in succeed(made(write(lambda x: x * 2)) / "bdh", "--self-test")
    assert ((tmp_path / "out" / "mine.c").read_text(), (tmp_path / "out" / "one.h").exists()) == (
        "kept",
        False,
    )
    for options, message in (
        (
            {"function": lambda x: jax.lax.while_loop(lambda x: x.sum() < 9, lambda x: x * x + 2, x)},
            "a loop or a branch",
        ),
        ({"target": "cuda"}, "target: got 'cuda', needs one of cpu, "),
        ({"name": "my-model"}, "name: got 'my-model'"),
        ({"folder": tmp_path}, "holds files, and no export"),
    ):
        with pytest.raises(DragonError, match=message):
            write(**options)
    (tmp_path / "out" / "src" / "cpu.c").write_text("edited")
    with pytest.raises(DragonError, match=r"cpu\.c: has changed since its export"):
        write()
