"""A CUDA module's schedule, run on a driver that only records, beside IREE's own IR."""

import ctypes
import itertools
import json
import operator
import re
from dataclasses import replace
from types import SimpleNamespace

import pytest
from filelock import FileLock

from dragon_iree import DragonError, bundle, compiler
from dragon_iree.runtime.calls.executable import Signature, Slot
from dragon_iree.runtime.calls.graphs import Graphs
from dragon_iree.runtime.calls.scheduled import Scheduled
from tests.small_model import build_small

ENTRIES = "=layer_backward_scores", "=recurrent_attention_step", "=relu_lowrank_backward"
STREAM = 77


def quotient(a, b):
    return abs(a) // abs(b) * (1 if a * b >= 0 else -1)


ARITHMETIC = {
    **{"addi": operator.add, "subi": operator.sub, "muli": operator.mul, "andi": operator.and_},
    **{"divsi": quotient, "divui": quotient, "remsi": lambda a, b: a - b * quotient(a, b)},
    **{"minsi": min, "maxsi": max, "minui": min, "maxui": max, "shrui": operator.rshift},
    **{"select": lambda condition, a, b: a if condition else b, "align": lambda a, b: a + -a % b},
    **dict.fromkeys(("index_cast", "index_castui", "trunci", "extsi", "extui"), int),
}


class Recorder:
    def __init__(self):
        self.seen = []

    def enter(self):
        pass

    def load(self, code, name, shared_bytes):
        assert code.startswith(b".version")
        (declared,) = re.findall(rb"\.entry %b\((.*?)\)" % name.encode(), code, re.DOTALL)
        return name, declared.count(b".param"), code

    def launch(self, kernel, sizes, parameters, stream):
        name, count, code = kernel
        threads = re.search(rb"\.entry %b\(.*?\.(?:req|max)ntid (\d+)" % name.encode(), code, re.DOTALL)[1]
        assert (stream, sizes[3]) == (STREAM, int(threads))
        pointers = (ctypes.POINTER(ctypes.c_int64) * count).from_address(parameters)
        self.seen.append((name, *sizes[:3], *(pointer[0] for pointer in pointers)))

    def capture(self, launch):
        launch(STREAM)

    def destroy(self, graph):
        pass

    def fill(self, address, length, pattern, pattern_bytes, stream):
        self.seen.append(("fill", address, length, pattern))

    def copy(self, source, target, length, stream):
        self.seen.append(("copy", source, target, length))


def commands_in(text, entry, batch, time, addresses, held):
    """Interprets the entry point's printed IR, line by line. `held` has the address in each global."""
    body = re.search(rf"@{entry.name}_async\(.*?\n(.*?)\n  }}", text, re.DOTALL)[1]
    values, found = {f"%arg{number}": address for number, address in enumerate(addresses)}, []
    for line in re.sub(r"\n\s+(?=\(%|\]\))", " ", body).splitlines():
        result, _, rest = (
            line.strip().rpartition(" = ") if line.strip().startswith("%") else ("", "", line.strip())
        )
        op, names = re.match(r"[\w.]*", rest)[0].rpartition(".")[2], re.findall(r"%[\w-]+", rest)
        given = [values.get(name) for name in names]
        if op == "constant":
            values[result] = int({"true": 1, "false": 0}.get(rest.split()[1], rest.split()[1]))
        elif op == "dim":
            values[result] = entry.inputs[int(names[0][4:])].shape_at(batch, time)[
                int(re.search(r"\[(\d)", rest)[1])
            ]
        elif op == "buffer":
            values[result] = given[0]
        elif op == "function":
            values[result] = re.search(r"@(\w+)\)", rest)[1]
        elif op == "load" and "util.global" in rest:
            values[result] = held.get(re.search(r"@([\w.:$-]+)", rest.replace('"', ""))[1])
        elif op == "eq":
            values[result] = given[0] == given[1]
        elif op == "cmpi" and None not in given:
            values[result] = getattr(operator, rest.split()[1].strip(",")[-2:])(*given)
        elif op in ARITHMETIC and None not in given:
            values[result] = ARITHMETIC[op](*given)
        elif op == "dispatch":
            count = len(re.findall(r"%", re.search(r"constants\(.*?\)|$", rest)[0]))
            constants, bindings = given[6 : 6 + count], given[6 + count :]
            found.append((*given[2:6], *map(operator.add, bindings[::3], bindings[1::3]), *constants))
        elif op == "fill_buffer":
            found.append(("fill", given[1] + given[2], *given[3:]))
        elif op == "copy_buffer":
            found.append(("copy", given[1] + given[2], given[3] + given[4], given[5]))
    return found


@pytest.fixture(params=["tensor-core", pytest.param("tiled", marks=pytest.mark.slow)])
def built(request, shared):
    with FileLock(f"{(path := shared / f'schedule-{request.param}')}.lock"):
        if not path.exists():
            options = {
                "target": "cuda-sm90",
                "kernels": request.param,
                "entries": ENTRIES,
                "modules_only": True,
            }
            compiler.build(path, heads=2, embd=16, latent=32, dtype="bf16", keep_ir=True, **options)
    return bundle.read(path)


def test_the_schedule_launches_what_the_module_does(built):
    (target,), driver = built.manifest.targets, Recorder()
    (phase,) = built.path.with_suffix(".ir").glob("*/phases/*.hal.mlir")
    runner, text = Scheduled(built, target, target.schedule, driver), phase.read_text()
    for entry in built.manifest.entries:
        for number, (batch, time) in enumerate([(1, 1), (3, 515), (3, 515), (700, 4000)]):
            count = len(entry.inputs) + len(entry.results) + 1
            addresses = [(place + 1) * 2**40 + number * 256 for place in range(count)]
            driver.seen.clear()
            runner.call(runner.signature(entry, batch, time), addresses, STREAM)
            assert driver.seen == commands_in(text, entry, batch, time, addresses, {})
            assert len([each for each in driver.seen if each[0] not in ("fill", "copy")]) == len(
                target.dispatches[entry.name]
            )


@pytest.mark.slow
def test_a_models_graph_launches_what_its_module_does(tmp_path):
    opened = bundle.read(build_small(tmp_path / "model", "cuda-sm90", "--modules-only", "--keep-ir"))
    (target,), driver = opened.manifest.targets, Recorder()
    (phase,) = tmp_path.glob("model.ir/*/phases/*.hal.mlir")
    names = json.loads(opened.content(target.schedule))["weights"]
    held = {name: number * 2**30 for number, name in enumerate(names, 1)}
    text = phase.read_text()
    graphs = Graphs(opened, target, SimpleNamespace(addresses=list(held.values())), None, driver)
    replayed = [entry for entry in opened.manifest.entries if graphs.has(entry.name)]
    assert [entry.name for entry in replayed] == ["prefill", "decode", "decode_tail", "fold_tail", "sample"]
    for entry, batch, in_place in itertools.product(replayed, (1, 5), (False, True)):
        sides = entry.inputs, entry.results
        inputs, results = (tuple(Slot.of(each, batch, 3) for each in side) for side in sides)
        given = {slot.name: SimpleNamespace(address=at * 2**40) for at, slot in enumerate(inputs, 1)}
        storages = [*given.values()]
        for name in [*(slot.name for slot in results), "scratch"]:
            is_shared = in_place and name in target.aliases[entry.name]
            storages.append(
                given[name] if is_shared else SimpleNamespace(address=(len(storages) + 1) * 2**40)
            )
        driver.seen.clear()
        graphs.capture([(Signature(entry.name, None, inputs, results, 0, batch, 3), storages)])
        addresses = [each.address for each in storages]
        assert driver.seen == commands_in(text, entry, batch, 3, addresses, held) != []


def test_the_schedule_keeps_the_modules_limits_and_is_checked_as_its_other_files_are(built):
    (target,), entry = built.manifest.targets, built.manifest.entries[0]
    with pytest.raises(DragonError, match=r"B \* H \* T"):
        Scheduled(built, target, target.schedule, Recorder()).signature(entry, 2**13, 2**13)
    with pytest.raises(DragonError, match="cut short or altered"):
        Scheduled(built, target, replace(target.schedule, sha256="0"), Recorder())
    assert target.schedule in built.manifest.files
