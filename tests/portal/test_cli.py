import socket

import pytest

from tests.support.stack import SplitStack, Stack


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
@pytest.mark.slow
def test_a_wrong_setting_gets_one_line(stack, env, message):
    (stack.directory / "file").touch()
    result = stack.run("setup", env=env, check=False)
    [line] = result.stderr.splitlines()
    assert result.returncode == 1
    assert message in line


@pytest.mark.parametrize(("host", "family"), [("127.0.0.1", socket.AF_INET), ("::1", socket.AF_INET6)])
@pytest.mark.slow
def test_a_busy_port_is_reported_before_anything_starts(stack, host, family):
    try:
        taken = socket.create_server((host, 0), family=family)
    except OSError:
        pytest.skip(f"This machine has no {host}.")
    with taken:
        result = stack.run("up", "--port", taken.getsockname()[1], check=False)
    assert result.returncode == 1
    assert "address already in use. Choose another with --port" in result.stderr
    assert not (stack.data_dir / "postgres").exists()


@pytest.mark.slow
def test_on_external_servers_a_review_starts_workers_only_when_none_answers(tmp_path, repository):
    stack = SplitStack(tmp_path / "stack")
    try:
        stack.start_servers()
        stack.run("setup")
        stack.run("repo", "add", repository.path, "--team", "web")
        said = stack.run("review", "app", "--base", "main", "--head", "one").stderr
        assert ("Starting workers" in said, "waiting" in said, stack.pid("drafts")) == (True, True, None)

        stack.parts["drafts"].start()
        probe = "from portal.health import Lane, worker_answers; assert worker_answers(Lane.DRAFTS, 100)"
        stack.run("shell", "--command", probe)
        said = stack.run("review", "app", "--base", "main", "--head", "two").stderr
        assert ("Starting workers" in said, "waiting" in said) == (False, True)

        stack.parts["redis"].stop()
        assert "broker" in stack.run("review", "app", "--base", "main", "--head", "two", check=False).stderr
        assert "/reviews/" in stack.run("review", "app", "--base", "main", "--head", "two", "--no-wait").stdout
    finally:
        stack.close()
