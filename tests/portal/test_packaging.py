"""Countersign as it is shipped: a wheel, a git URL, and compose.yaml."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections import Counter

import httpx
import pytest

from portal.embedded import programs
from portal.embedded.layout import IMPORT_ROOT as CHECKOUT
from tests.support.model_server import ModelServer
from tests.support.servers import Servers
from tests.support.stack import Stack, wait_for
from tests.support.uv import uv

pytestmark = pytest.mark.slow
PASSWORDS = ("POSTGRES_PASSWORD", "OWNER_PASSWORD", "APP_PASSWORD", "REDIS_PASSWORD")

COUPON_FINDINGS = """
SELECT finding.state, count(*) FROM pulls_postedfinding finding JOIN pulls_pullrequest pull ON pull.id = finding.pull_id
WHERE pull.head_ref = 'coupons' GROUP BY 1
"""
CARRIED = "SELECT id FROM pulls_review WHERE is_carried AND status = 'clean'"
SIGNED_SOURCES = "SELECT source FROM approvals_proposal WHERE id IN (SELECT proposal_id FROM approvals_decision)"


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


def check_the_demos_tour(stack):
    reading, carried, release, for_author = re.findall(r"(?m)^ +(http\S+)$", stack.output)
    lead = stack.api(stack.run("token", "add", "lead").stdout.strip())

    review = lead.wait_for_review(reading.split("/")[-2], "waiting")
    (new,) = lead.read(f"reviews/{review['id']}/changes/", since="last")["files"]
    assert re.findall(r"(?m)^([+-]) ", new["patch"]) == ["-", "+"]
    assert len(lead.read(f"reviews/{review['id']}/changes/")["files"]) == 3
    assert dict(stack.sql(COUPON_FINDINGS)) == {"fixed": 1, "open": 1}

    ((review_id,),) = wait_for(lambda: stack.sql(CARRIED), "the carried approval")
    review = lead.read(f"reviews/{review_id}/")
    assert review["gate"]["state"] == "success" and carried.endswith(f"/pulls/{review['number']}/")

    commits = lead.read("audit/commits/", repository="shop", **httpx.URL(release).params)
    assert not commits["passed"]
    assert Counter(each["outcome"] for each in commits["results"]) == {"signed": 4, "changes_requested": 1}
    assert "It is the author's turn" in httpx.get(for_author, trust_env=False, timeout=60).text


@pytest.mark.parametrize(("source", "has_model"), [(wheel, False), (git_url, True)])
def test_an_installed_countersign_posts_the_demos_reviews_outside_the_checkout(tmp_path, source, has_model):
    venv = tmp_path / "venv"
    uv("venv", "--python", sys.executable, venv)
    pins = CHECKOUT / "requirements.txt"
    uv("pip", "install", "--python", venv, "--constraints", pins, source(tmp_path / "source"), cwd=tmp_path)
    with ModelServer() as model:
        env = model.environment("ollama") if has_model else {}
        with Stack(tmp_path / "elsewhere", "--demo", program=[venv / "bin" / "countersign"], env=env) as stack:
            wait_for(lambda: "The sample repository is" in stack.output, "the demo's past")
            assert "incomplete" not in stack.output
            notes = run("git", "log", "--notes=countersign", "profiles", cwd=stack.data_dir / "demo" / "shop")
            assert "changes requested" in notes and "anyone can make themselves an admin" in notes
            check_the_demos_tour(stack)
            assert bool(model.requests) == has_model and ("model",) not in stack.sql(SIGNED_SOURCES)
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
