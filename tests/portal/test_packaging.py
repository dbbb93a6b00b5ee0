"""Countersign as it is shipped: a wheel, a git URL, and compose.yaml."""

import json
import os
import shutil
import subprocess
import sys

import httpx
import pytest

from portal.embedded import programs
from portal.embedded.layout import IMPORT_ROOT as CHECKOUT
from tests.support.servers import Servers
from tests.support.stack import Stack, wait_for
from tests.support.uv import uv

pytestmark = pytest.mark.slow
PASSWORDS = ("POSTGRES_PASSWORD", "OWNER_PASSWORD", "APP_PASSWORD", "REDIS_PASSWORD")

COUPON_FINDINGS = """
SELECT finding.state, count(*) FROM pulls_postedfinding finding JOIN pulls_pullrequest pull ON pull.id = finding.pull_id
WHERE pull.head_ref = 'coupons' GROUP BY 1
"""


def run(*command, cwd=CHECKOUT, **options):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def wheel(directory):
    uv("build", "--wheel", "--out-dir", directory)
    return next(directory.glob("*.whl"))


def git_url(directory):
    """Of a repository with the checkout's files as they are now, committed or not."""
    for name in run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0"):
        if (CHECKOUT / name).is_file():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, directory / name)
    identity = ["-c", "user.name=author", "-c", "user.email=author@example.com", "-c", "commit.gpgsign=false"]
    for step in (["init"], ["add", "."], [*identity, "commit", "--message=All"]):
        run("git", *step, cwd=directory)
    return f"git+{directory.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_installed_countersign_posts_the_demos_reviews_outside_the_checkout(tmp_path, source):
    venv = tmp_path / "venv"
    uv("venv", "--python", sys.executable, venv)
    pins = CHECKOUT / "requirements.txt"
    uv("pip", "install", "--python", venv, "--constraints", pins, source(tmp_path / "source"), cwd=tmp_path)
    with Stack(tmp_path / "elsewhere", "--demo", program=[venv / "bin" / "countersign"]) as stack:
        wait_for(lambda: "Sign in at" in stack.output, "the demo's past")
        assert "incomplete" not in stack.output
        notes = run("git", "log", "--notes=countersign", "coupons", cwd=stack.data_dir / "demo" / "shop")
        assert "changes requested" in notes and "An expired coupon is accepted too." in notes
        assert dict(stack.sql(COUPON_FINDINGS)) == {"fixed": 1, "open": 2}
        wait_for(lambda: stack.sql("SELECT count(*) FROM pulls_merge") == [(7,)], "the demo's merges")
        outcomes = dict(stack.sql("SELECT outcome, count(*) FROM pulls_merge GROUP BY 1"))
        assert outcomes == {"signed": 6, "changes_requested": 1}
        with httpx.Client(base_url=stack.url, trust_env=False, timeout=60) as browser:
            assert browser.get("/accounts/login/").status_code == 200
            assert browser.get("/static/admin/css/base.css").status_code == 200
    shutil.rmtree(venv)


def test_compose_is_valid_and_has_no_default_secret(tmp_path):
    prefix = programs.install("compose", ["docker-compose"])
    compose = next(path for path in prefix.rglob("docker-compose") if path.is_file())
    shutil.copy(CHECKOUT / "compose.yaml", tmp_path)
    command = [compose, "config", "--format", "json"]  # Only reads the file: no engine is asked.
    env = {"HOME": str(tmp_path), "PATH": os.defpath, "COUNTERSIGN_URL": "https://countersign.example"}
    env |= {name: f"value-of-{name}" for name in PASSWORDS}

    services = json.loads(run(*command, cwd=tmp_path, env=env))["services"]
    assert [name for name, service in services.items() if "healthcheck" not in service] == ["setup"]
    assert {name for name in services if "value-of-OWNER_PASSWORD" in str(services[name])} == {"setup", "postgres"}
    assert [port["host_ip"] for service in services.values() for port in service.get("ports", [])] == ["127.0.0.1"]
    for name in PASSWORDS:
        refused = subprocess.run(command, cwd=tmp_path, env=env | {name: ""}, capture_output=True, text=True)
        assert refused.returncode != 0
        assert name in refused.stderr


def test_the_roles_script_makes_an_owner_and_a_role_that_owns_nothing(tmp_path):
    servers = Servers(tmp_path)
    try:
        servers.postgres.start()
        psql = [programs.server_program("psql"), "--no-psqlrc", "--set=ON_ERROR_STOP=1", "--tuples-only", "--no-align"]
        script = CHECKOUT / "portal" / "database" / "roles.sql"
        run(*psql, "--file", script, servers.database_url("postgres"), env=dict.fromkeys(PASSWORDS, "it's secret"))
        question = "--command=SELECT has_schema_privilege('public', 'CREATE')"
        answers = [run(*psql, question, servers.database_url(role=f"countersign_{role}")) for role in ("owner", "app")]
        assert answers == ["t\n", "f\n"]
    finally:
        servers.close()
