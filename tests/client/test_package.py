import subprocess
import sys

import pytest

from portal.embedded.layout import IMPORT_ROOT
from tests.support.uv import uv

CHECK = """
import importlib.resources, importlib.util
from countersign_client import Countersign
assert importlib.resources.files("countersign_client").joinpath("py.typed").is_file()
assert not any(map(importlib.util.find_spec, ["django", "langchain", "portal"]))
"""


@pytest.mark.slow
def test_the_client_installs_and_imports_alone(tmp_path):
    venv, pins = tmp_path / "venv", IMPORT_ROOT / "requirements.txt"
    uv("venv", "--python", sys.executable, venv, cwd=tmp_path)
    uv("pip", "install", "--python", venv, "--constraints", pins, IMPORT_ROOT / "client", cwd=tmp_path)
    done = subprocess.run([venv / "bin" / "python", "-I", "-c", CHECK], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
