"""The files for the web: the kernels linked as WebAssembly, the tables as JSON, and what `web/` has."""

import json
import zlib
from pathlib import Path

from dragon_iree.compiler import _boards
from dragon_iree.export._contents import Contents

WEB = Path(__file__).parent / "web"
# All that an export without a model has of those.
MODULE = "module.js", "module.d.ts", "package.json"


def files(contents: Contents, name: str) -> dict[str, bytes]:
    manifest, code = contents.manifest, _boards.link_wasm(contents.object, name)
    binaries = {"kernels.wasm": code, "weights.bin": contents.weights}
    model = contents.model and contents.model.facts | {"text_offset": contents.text_offset}
    tables = {
        "files": {
            each: {"bytes": len(content), "crc": zlib.crc32(content)} for each, content in binaries.items()
        },
        "query": f"{name}_linked_library_query",
        "kernels": contents.kernels,
        "numbers": list(map(str, contents.numbers)),
        "entries": {each["name"]: each for each in contents.entries},
        "heads": manifest.heads,
        "latent": manifest.latent,
        "model": model,
    }
    written = {path.name: path.read_bytes() for path in sorted(WEB.iterdir()) if model or path.name in MODULE}
    return written | binaries | {"tables.json": json.dumps(tables, separators=(",", ":")).encode()}
