"""The SPIR-V modules within a .vmfb."""

import re
import shutil
import subprocess

import numpy as np
import pytest

from dragon_iree import bundle

MAGIC = 0x07230203


def shaders_in(vmfb):
    """Each as an array of words. It follows its length."""
    words = np.frombuffer(vmfb[: len(vmfb) // 4 * 4], np.uint32)
    return [words[start : start + words[start - 1]] for start in np.flatnonzero(words == MAGIC)]


def validator(prefix, required):
    """Cooperative matrices came in SPIRV-Tools 2023.4."""
    path = shutil.which("spirv-val", path=prefix and prefix / "bin")
    printed = subprocess.run([path, "--version"], capture_output=True, text=True).stdout if path else ""
    if not (found := re.search(r"Tools v?(\d{4})", printed)) or int(found[1]) < 2024:
        (pytest.fail if required else pytest.skip)("needs spirv-val, from SPIRV-Tools 2024 or later")
    return path


def complaints(path, spirv_val):
    """What spirv-val says of each shader in a bundle that it does not take."""
    opened, found = bundle.read(path), []
    for target in (each for each in opened.manifest.targets if each.device == "vulkan"):
        shaders = shaders_in(opened.content(target.file))
        assert shaders
        for shader in shaders:
            command = [spirv_val, "--target-env", "vulkan1.3", "--scalar-block-layout", "-"]
            done = subprocess.run(command, input=shader.tobytes(), capture_output=True)
            found += [done.stderr.decode()] if done.returncode else []
    return found
