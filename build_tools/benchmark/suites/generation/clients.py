"""`dragon-iree serve` on the loopback address, and clients that each stream a completion from it."""

import json
import subprocess
import sys
import urllib.parse
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path
from typing import Any


class Server:
    """It ends with its job's group of processes."""

    def __init__(self, path: Path, device: str) -> None:
        command = [sys.executable, "-m", "dragon_iree", "serve", str(path), "--port=0", f"--device={device}"]
        self._process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        assert self._process.stdout
        self._address = urllib.parse.urlsplit(self._process.stdout.readline().split()[-1]).netloc

    def _complete(self, asked: dict[str, Any]) -> bytes:
        connection = HTTPConnection(self._address)
        connection.request("POST", "/v1/completions", json.dumps(asked | {"stream": True}))
        return connection.getresponse().read()

    def ask(self, requests: list[dict[str, Any]]) -> list[bytes]:
        """All at once."""
        with ThreadPoolExecutor(len(requests)) as pool:
            return list(pool.map(self._complete, requests))


def text_of(reply: bytes) -> str:
    *chunks, _ = (line.removeprefix(b"data: ") for line in reply.splitlines() if line)
    return "".join(json.loads(each)["choices"][0]["text"] for each in chunks)
