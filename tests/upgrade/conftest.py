import sys

import pytest

from tests.support.uv import uv
from tests.upgrade.releases import CHECKOUT, RELEASES, unpack
from tests.upgrade.versions import Version


def pins(root):
    lines = (root / "requirements-dev.txt").read_text().splitlines()
    return {line for line in lines if "==" in line}


@pytest.fixture(scope="session", params=RELEASES)
def released(request, tmp_path_factory):
    """With the libraries that it was released with. Those that today's code shares are there already, compiled."""
    scratch = tmp_path_factory.mktemp(request.param)
    source, libraries = unpack(request.param, scratch / "source"), scratch / "libraries"
    if own := sorted(pins(source) - pins(CHECKOUT)):
        uv("pip", "install", "--python", sys.executable, "--target", libraries, "--no-deps", *own, cwd=scratch)
    return Version(source, scratch, libraries)


@pytest.fixture(scope="session")
def today(tmp_path_factory):
    return Version(CHECKOUT, tmp_path_factory.mktemp("today"))
