"""Exports that are made once for all tests, their tools, and a C library as Python calls it."""

import ctypes
import shutil
import subprocess

import numpy as np
import pytest

from tests.commands import ROOT, succeed
from tests.small_model import built

EXAMPLE = "--checkpoint", ROOT / "examples" / "bdh-3m.safetensors", "--layers", 6, "--context", 512
GREEDY = "--prompt", "ROMEO:\n", "--max-tokens", 120, "--temperature", 0
STRICT = "-O2 -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Werror"
# `generate`'s options, and a prompt. The last makes bytes that are no UTF-8, and its prompt has some.
SAMPLED = [
    ({"temperature": 0.8, "top_k": 20, "seed": 0}, b"ROMEO:\n"),
    ({"temperature": 1.5, "top_p": 0.9, "seed": 2**63 + 5}, b"a"),
    ({"temperature": 2, "top_k": 9, "top_p": 0.95, "min_p": 0.1, "seed": 2**32}, b"To be"),
    ({"temperature": 0, "stop": ["never", "gone!", "ne.\n", "I s"]}, b"ROMEO:\n"),
    ({"temperature": 0, "stop": ["I will be gone.\n\nROMEO:\nAnd so I say nothing!"]}, b"ROMEO:\n"),
    ({"temperature": 50, "seed": 1}, b"\xef\xbb\xbf\xc3\xa9\xff\xed\xa0\x80\xe2"),
]


def require(config, *programs):
    for program in programs:
        if not shutil.which(program):
            report = pytest.fail if config.getoption("--require-tools") else pytest.skip
            report(f"needs {program}; .ci/run lists its package")


def exported(path, *arguments):
    return built(path, *arguments, command="export")


def flags(options):
    pairs = [
        (name, each)
        for name, value in options.items()
        for each in (value if type(value) is list else [value])
    ]
    return [f"--{name.replace('_', '-')}" + f"={each}" * (each is not True) for name, each in pairs]


def run(*command, **options):
    return subprocess.run(list(map(str, command)), capture_output=True, **options)


def generates_as_python_does(command, model, options, prompt, count=40):
    done = run(*command, *flags(options), "--max-tokens", count, input=prompt)
    # The prompt's last character may be completed by what follows.
    start = prompt.decode(errors="replace").removesuffix("\ufffd")
    assert (done.returncode, done.stdout.decode()) == (
        0,
        start + "".join(model.generate(prompt, count, **options)),
    ), done.stderr


class Buffer(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("bytes", ctypes.c_size_t))


def aligned(array):
    room = np.empty(array.nbytes + 64, np.uint8)
    copy = room[-room.ctypes.data % 64 :][: array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def buffer(array):
    return Buffer(array.ctypes.data, array.nbytes)


def blank(count):
    return aligned(np.full(count, 255, np.uint8))


class Library:
    """An export's calls without their prefix. An integer is passed as a size, and an array as its address."""

    def __init__(self, folder, scratch, name="bdh"):
        sources = *sorted((folder / "src").glob("*.c")), folder / "kernels.o"
        succeed("cc", "-O1", "-shared", "-fPIC", f"-I{folder}", *sources, "-lm", "-o", scratch / f"{name}.so")
        self._name, self._own = name, ctypes.CDLL(str(scratch / f"{name}.so"))
        self.header = (folder / f"{name}_entries.h").read_text()
        lines = (line.split() for line in (folder / f"{name}_sizes.h").read_text().splitlines())
        self.sizes = {
            each[1].partition("_")[2]: int(each[2]) for each in lines if len(each) == 3 and each[2].isdigit()
        }
        self.module, self.weights = blank(4096), blank(self.sizes["WEIGHTS_BYTES"])
        assert (
            self("open_file", self.module, bytes(folder / "weights.bin"), self.weights, self.weights.size)
            == "no error"
        )

    def raw(self, function, kind, *arguments):
        own = self._own[f"{self._name}_{function}"]
        own.restype = kind
        passed = {int: ctypes.c_size_t, np.ndarray: lambda array: ctypes.c_void_p(array.ctypes.data)}
        return own(*(passed.get(type(each), lambda same: same)(each) for each in arguments))

    def __call__(self, function, *arguments):
        """Gives its message."""
        return self.raw("message", ctypes.c_char_p, self.raw(function, ctypes.c_int, *arguments)).decode()

    def results(self, number, entry, batch, time, inputs, in_place=()):
        given = {each.name: aligned(inputs[each.name]) for each in entry.inputs}
        found = {
            each.name: given[each.name] if each.name in in_place else blank(each.bytes_at(batch, time))
            for each in entry.results
        }
        scratch = blank(self.raw("scratch_bytes", ctypes.c_size_t, number, batch, time))
        shapes = [size for each in entry.inputs for size in each.shape]
        sizes = [size for letter, size in (("B", batch), ("T", time)) if letter in shapes]
        buffers = map(buffer, (*given.values(), *found.values(), scratch))
        assert self(f"run_{entry.name}", self.module, *sizes, *buffers) == "no error"
        return {name: array.tobytes() for name, array in found.items()}

    def stream(self):
        stream, state = blank(16), blank(self.sizes["STATE_BYTES"])
        assert self("stream_make", stream, self.module, buffer(state)) == "no error"
        return stream, state

    def feed(self, stream, tokens):
        logits, ids = np.empty(self.sizes["VOCABULARY"], np.float32), np.array(tokens, np.int32)
        work = blank(self.raw("work_bytes", ctypes.c_size_t, 512))
        assert self("feed", stream, ids, len(ids), logits, buffer(work)) == "no error"
        return logits
