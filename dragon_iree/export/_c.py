"""The files of a C library: the written ones under its prefix, and the tables from `templates/`."""

import json
import re
import zlib
from pathlib import Path
from typing import Any

import jinja2

from dragon_iree._core.dtypes import ELEMENTS
from dragon_iree.export._checks import ALIGNMENT, aligned, call_bytes
from dragon_iree.export._contents import Contents

HERE = Path(__file__).parent
POSIX = "src/files.c", "src/pool.c"
# The program has the library's name, and the folder has these already.
TAKEN = "src", "examples", "board", "all", "clean", "internal", "program"
# Beside a kernel's own frame: the runner's tables at their usual sizes, and the CRC's.
RUNNER_STACK = 8192
# Sampling takes a double and an id for each token.
SAMPLING_BYTES = 12
# More than a saved stream's header takes for each layer, and for the rest.
HEADER_BYTES = 256


def _literal(value: Any) -> str:
    return json.dumps(value) if isinstance(value, str) else f"({value})" if value < 0 else str(int(value))


def _model_sizes(contents: Contents) -> tuple[dict[str, Any], dict[str, Any]]:
    """Those for callers, and those for the library."""
    manifest, facts = contents.manifest, contents.model.facts if contents.model else {}
    entry, table = next(
        each for each in zip(manifest.entries, contents.entries, strict=True) if each[0].name == "decode"
    )
    rho, layers = entry.inputs[2], facts["layers"]
    step = call_bytes(manifest, entry, table, (1, 1), skip=range(1, len(entry.inputs)))
    element_bytes = ELEMENTS[rho.dtype].itemsize
    public = {
        "state_bytes": ALIGNMENT + layers * aligned(rho.bytes_at(1, 1)) + aligned(4 * manifest.heads),
        "work_bytes": max(step, aligned(SAMPLING_BYTES * facts["vocabulary"])),
        "saved_bytes": (layers + 2) * HEADER_BYTES + layers * rho.bytes_at(1, 1) * 4 // element_bytes,
    }
    assert manifest.weights
    private = {
        "rho_element_bytes": element_bytes,
        "text_offset": contents.text_offset,
        "identity": manifest.weights.sha256,
    }
    return public, private


def _sizes(contents: Contents) -> dict[str, dict[str, Any]]:
    manifest, needs, entries = contents.manifest, contents.target.needs, contents.entries
    launches = [each for entry in entries for each in entry["commands"] if each[0] == "launch"]
    tensors, values = max(len(each["tensors"]) for each in entries), max(each["values"] for each in entries)
    public, private = _model_sizes(contents) if contents.model else ({}, {})
    return {
        "The memory that the calls take, and the files": {
            "weights_bytes": len(contents.weights),
            **public,
            "stack_bytes": needs["stack"] + RUNNER_STACK + 8 * values + 48 * tensors,
            "checks_bytes": len(contents.checks.content),
            "self_test_bytes": contents.checks.memory_bytes,
        },
        "What was exported. A length of 0 and an id of -1 stand for none": {
            "target": contents.target.name,
            "is_model": contents.model is not None,
            **{name: getattr(manifest, name) for name in ("heads", "embd", "latent")},
            **(contents.model.facts if contents.model else {}),
        },
        "For the library": {
            **private,
            "weights_crc": zlib.crc32(contents.weights),
            "checks_crc": zlib.crc32(contents.checks.content),
            "needs_avx2": needs["level"] in ("avx2", "avx512"),
            "needs_avx512": needs["level"] == "avx512",
            "needs_neon": needs["level"] == "neon",
            "kernels": len(contents.kernels),
            "most_tensors": tensors,
            "most_values": values,
            "most_bindings": max(1, *(each[5] for each in launches)),
            "most_constants": max(1, *(each[6] for each in launches)),
        },
    }


def files(contents: Contents, name: str) -> dict[str, bytes]:
    def prefixed(text: str) -> str:
        return re.sub(r"\b(lib)?bdh(?=_|\b)", rf"\g<1>{name}", re.sub(r"\bBDH_", f"{name.upper()}_", text))

    written = {
        (f"{folder}/" if not path.name.startswith("bdh") else "") + path.name: path.read_text(
            encoding="utf-8"
        )
        for source, folder in (("library", "src"), ("programs", "examples"))
        for path in sorted((HERE / source).glob("*.[ch]"))
    }
    core = [each for each in written if each.startswith("src/") and each.endswith(".c") and each not in POSIX]
    facts, checked = (
        contents.model.facts if contents.model else {},
        {each["entry"] for each in contents.checks.rows},
    )
    values = contents.target.needs | {
        "sizes": _sizes(contents), "target": contents.target.name, "entries": contents.entries,
        "numbers": contents.numbers, "kernels": contents.kernels, "checks": contents.checks.rows,
        "layers_by_name": sorted(range(facts.get("layers", 1)), key=str), "is_model": bool(facts),
        "takes_text": facts.get("has_characters") or facts.get("first_byte", -1) >= 0,
        "core": [*core, "src/tables.c"], "posix": list(POSIX), "weights_bytes": len(contents.weights),
        "unchecked": [each["name"] for each in contents.entries if each["name"] not in checked],
    }  # fmt: skip

    class Loader(jinja2.FileSystemLoader):
        """A template gets the prefix before it is filled, so that no name of the user's changes."""

        def get_source(self, environment: jinja2.Environment, template: str) -> Any:
            source, *rest = super().get_source(environment, template)
            return prefixed(source), *rest

    environment = jinja2.Environment(
        loader=Loader(HERE / "templates"), undefined=jinja2.StrictUndefined, trim_blocks=True,
        keep_trailing_newline=True,
    )  # fmt: skip
    environment.filters["literal"] = _literal
    generated = "bdh_sizes.h", "bdh_entries.h", "src/tables.c", "Makefile", "CMakeLists.txt", "README.md"
    texts = {each: prefixed(text) for each, text in written.items()}
    texts |= {each: environment.get_template(f"{Path(each).name}.jinja").render(values) for each in generated}
    binaries = {
        "kernels.o": contents.object,
        "weights.bin": contents.weights,
        "checks.bin": contents.checks.content,
    }
    return {prefixed(each): text.encode() for each, text in texts.items()} | binaries
