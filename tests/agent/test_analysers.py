"""Reviews with no model."""

import base64
import hashlib

import pytest

from agent.contract import Check, Coverage, Finished
from agent.redaction import find_secrets, redact
from tests.agent.harness import AWS_KEY, numbered

KEY_LINES = [base64.b64encode(hashlib.sha384(bytes([number])).digest()).decode() for number in range(3)]
PRIVATE_KEY = "\n".join(["-----BEGIN RSA " + "PRIVATE KEY-----", *KEY_LINES, "-----END RSA PRIVATE KEY-----"])
RANDOM = "q8Zr2LmV0xTb" + "7KcN4wYs9HdE" + "1uGf6JaP3oRi"


@pytest.fixture
def found(review):
    def run(head, base=None, **fields):
        outcome = review(head, base, provider=None, **fields).advance()
        return (
            [] if isinstance(outcome, Finished) else [(f.source, f.path, f.line, f.category) for f in outcome.findings]
        )

    return run


def test_ruff_reports_only_on_changed_lines(found):
    old = "eval(input())\n" + numbered(3)
    assert found({"a.py": old + "print(missing, value_1)\n"}, {"a.py": old}) == [("ruff", "a.py", 5, "F821")]


def test_ruff_ignores_the_repositorys_configuration_and_folder_names(found):
    head = {"ruff.toml": "exclude = ['*']\n", ".gitignore": "*\n", "build/../../a.py": "eval(input())\r\n"}
    assert found(head) == [("ruff", "build/../../a.py", 1, "S307")]


def test_ruff_is_quiet_about_what_tests_do(found):
    body = "    password = 'hunter2'\n    assert db.run(f'DELETE FROM {table} WHERE 1', password)\n"
    assert found({"tests/test_a.py": f"import os\n\n\ndef test_a(db, table):\n{body}"}) == []


def test_a_syntax_error_is_reported_once(found):
    assert found({"pkg/__init__.py": "def broken(:\n    )(\n"}) == [("ruff", "pkg/__init__.py", 1, "invalid-syntax")]


def test_no_process_is_started_without_python_changes(found, monkeypatch):
    monkeypatch.delattr("subprocess.run")
    assert found({"a.js": "eval(x)\n"}) == []


def test_each_conflict_is_reported_once_and_an_underline_never(found):
    conflict = "<<<<<<< HEAD\na\n=======\nb\n>>>>>>> topic\n"
    head = {"uv.lock": conflict + ">>>>>>> other\n", "a.rst": "Heading\n=======\n"}
    assert found(head) == [("conflict-markers", "uv.lock", line, "bug") for line in (1, 6)]


def test_failing_ci_goes_in_the_summary(review):
    checks = [Check("lint", "passed"), Check("unit @team", "failed", "https://ci.example/1"), Check("e2e", "pending")]
    (finding,) = review(provider=None, checks=checks).advance().findings
    body = "CI is failing on this commit:\n\n- `unit @team` https://ci.example/1"
    assert (finding.source, finding.path, finding.body) == ("ci", None, body)


def test_a_leak_is_reported_once_on_its_line_and_not_in_ignored_files(found):
    head = {"a.py": f"x = 1\ntoken = '{AWS_KEY}'\n", "id_rsa": PRIVATE_KEY + "\n", "samples/b.txt": AWS_KEY + "\n"}
    assert found(head, ignore="samples/") == [("secrets", "a.py", 2, "security"), ("secrets", "id_rsa", 2, "security")]


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("url = f'{}'", "ghp_" + RANDOM),
        ("{}", "glpat-" + RANDOM[:20]),
        ("key: {}", "AIza" + RANDOM[:35]),
        ("pay({})", "sk_live_" + RANDOM),
        ("postgres://app:{}@db.internal/app", RANDOM[:12]),
        ('"client_secret": "{}"', RANDOM),
        ("export AWS_SECRET_ACCESS_KEY={}", RANDOM + "/abc"),
        ("Authorization: Bearer {}", RANDOM),
        ("WEBHOOK_SECRET=https://ci.internal/hook?secret={}", RANDOM[:13]),
        ("CI_TOKEN: https://ci.internal/build?token={}", RANDOM[:13]),
        ("curl -d old_password=$OLD&new_password={}", "Summer2024x7"),
        (PRIVATE_KEY.replace(KEY_LINES[0], "{}").replace("\n", "\\n"), KEY_LINES[0]),
    ],
)
def test_a_secret_is_found_and_hidden(text, secret):
    assert any(leak.kind for leak in find_secrets(text.format(secret)))
    assert redact(text.format(secret)).startswith(text.partition("{}")[0] + "[redacted]")
    assert secret[-8:] not in redact(text.format(secret))


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("DB_PASSWORD={}", "correcthorsebatterystaple"),
        ("export API_TOKEN={} # Staging.", "open-sesame"),
        ("DB_PASSWORD={}", "Summer.2024"),
        ("  POSTGRES_PASSWORD: {}", "swordfish"),
        ("password = {}", "correcthorsebatterystaple"),
        ("SECRET_KEY = '{}'", "correcthorsebatterystaple"),
        ("STRIPE_KEY = '{}'", "a8f3k2m9x7q1w5e4r6t0"),
        ("mapsKey: {}", "a8f3k2m9x7q1w5e4r6t0"),
        ("SECRET_KEY={}", "k9$2x(7@q!m4^z8w)1v5b3n6"),
        ("SECRET_KEY = '{}'", "$k92x(7@q!m4^z8w)1v5b3n6"),
        ("API_KEY={}", "a8f3k2m9x7.q1w5e4r6t0"),
        ("password: {}", "Tr0ub4dor.3xyz$"),
        ("DB_PASS={}", RANDOM),
        ("render_pass = '{}'", "shadow_map_2048"),
        ("token = {}", "self.oauth_3legged.token"),
        ("PASSWORD='{}'", "${AUTH0_3RDPARTY_PASS}"),
    ],
)
def test_a_doubtful_secret_is_hidden_but_not_reported(text, secret):
    assert redact(text.format(secret)) == text.format("[redacted]")
    assert [leak.kind for leak in find_secrets(text.format(secret))] == [""]


def test_the_middle_of_a_private_key_is_hidden_line_by_line():
    assert redact("\n".join(KEY_LINES)) == "\n".join(["[redacted]"] * 3)


@pytest.mark.parametrize(
    "text",
    [
        hashlib.sha256(b"").hexdigest(),
        f'"integrity": "sha512-{KEY_LINES[0]}=="',
        "password = os.environ['DB_PASSWORD']",
        'password: "${DB_PASSWORD}"',
        "token = oauth2_access_token",
        'token = "identifier"',
        "self.token: OAuth2Token",
        'SECRET_KEY = os.environ["X"]',
        "SECRET_KEY=settings.SECRET_KEY",
        "connect(PASSWORD=db_password, TOKEN=make_token())",
        "SECRET_KEY: SecretStr",
        "DB_PASSWORD=$POSTGRES_PASSWORD",
        "DB_PASSWORD=/run/secrets/db",
        "if PASSWORD==expected_value:",
        'SORT_KEY = "created_at"',
        "SORT_KEY=created_at",
        'CACHE_KEY = "user-profile-v2-2024"',
        "token = base64.urlsafe_b64encode(os.urandom(32))",
        "password = hashlib.sha256(raw).hexdigest()",
        "token: response.data.oauth2Token,",
        "secret = derive($salt1,0x20)",
        "token: https://auth.example.com/oauth2/v1",
        'first_pass = "tokenise"',
        "task-" + RANDOM,
        "https://example.com:8080/a@b",
    ],
)
def test_hashes_and_ordinary_code_are_not_secrets(text):
    assert find_secrets(text) == []


def test_coverage_says_what_the_analysers_covered(review):
    report = review({"a.py": "a = 1\n", "b.go": "b\n", "go.sum": "c\n"}, provider=None).advance().report
    assert report.coverage == [
        Coverage("a.py", True, "no model; checked by ruff and the secret and conflict-marker scans"),
        Coverage("b.go", True, "no model; checked by the secret and conflict-marker scans"),
        Coverage("go.sum", False, "lock file"),
    ]
    assert (report.prompt_version, report.usage["calls"]) == ("", 0)
