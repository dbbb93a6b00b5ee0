import socket

import pytest

from tests.support.stack import Stack


@pytest.fixture
def stack(tmp_path):
    stack = Stack(tmp_path)
    yield stack
    stack.close()


def test_help_needs_no_data_directory(stack):
    (stack.directory / "file").touch()
    assert "backup" in stack.run("--help", env={"COUNTERSIGN_DATA_DIR": "file/data"}).stdout


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ({"COUNTERSIGN_DATA_DIR": "file/data"}, "cannot be used (Not a directory)"),
        ({"COUNTERSIGN_DRAFTS_THREADS": "many"}, "COUNTERSIGN_DRAFTS_THREADS must be a whole number"),
    ],
)
def test_a_wrong_setting_gets_one_line(stack, env, message):
    (stack.directory / "file").touch()
    result = stack.run("setup", env=env, check=False)
    [line] = result.stderr.splitlines()
    assert result.returncode == 1
    assert message in line


def test_a_busy_port_is_reported_before_anything_starts(stack):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = stack.run("up", "--port", taken.getsockname()[1], check=False)
    assert result.returncode == 1
    assert "address already in use. Choose another with --port" in result.stderr
    assert not (stack.data_dir / "postgres").exists()
