"""uv, with the package index that bin/prepare gives it."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

from portal.embedded.layout import IMPORT_ROOT


def uv(*arguments, cwd=IMPORT_ROOT):
    env = dict(os.environ)
    pip_setting = runpy.run_path(str(IMPORT_ROOT / "bin" / "prepare"))["pip_setting"]
    if not {"UV_DEFAULT_INDEX", "UV_INDEX_URL"} & set(env) and (index := pip_setting("index-url")):
        env["UV_DEFAULT_INDEX"] = index
    command = [Path(sys.executable).with_name("uv"), *arguments]
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
