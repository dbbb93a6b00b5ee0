"""Reviews with no model."""

import base64
import hashlib
import json
from dataclasses import replace

import pytest

from agent.contract import Check, Coverage, Finished
from agent.diff.parse import parse_diff
from agent.diff.render import NumberedDiff
from agent.redaction import find_secrets, redact
from tests.agent.harness import AWS_KEY, diff_of, numbered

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


def test_no_process_is_started_for_files_that_no_analyser_reads(found, monkeypatch):
    monkeypatch.delattr("agent.isolation._pool")
    assert found({"a.txt": "eval(x)\n"}) == []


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
        'fields = ["password", "email_address"]',
        'form.get("token", "oauth2_client")',
        "const password: string = readPassword();",
        "- name: DB_PASSWORD\n  valueFrom:\n    secretKeyRef: {name: db1, key: password}",
        "- name: DB_PASSWORD\n  value: ${DB_PASSWORD}",
        '<add key="SmtpPassword" value="#{SmtpPassword}" />',
        '<input type="password" value="">',
        '"Server=db;User Id=app;Password={0}"',
        "connect(host=host, password=password)",
        '"Culture=neutral, PublicKeyToken=b03f5f7f11d50a3a"',
        "Give the token sha256sum0 to it.",
        "https://example.com:8080/a@b",
    ],
)
def test_hashes_and_ordinary_code_are_not_secrets(text):
    assert find_secrets(text) == []


def test_coverage_says_what_the_analysers_covered(review):
    report = review({"a.py": "a = 1\n", "b.rs": "b\n", "go.sum": "c\n"}, provider=None).advance().report
    assert report.coverage == [
        Coverage("a.py", True, "no model; checked by ruff and the secret and conflict-marker scans"),
        Coverage("b.rs", True, "no model; checked by the secret and conflict-marker scans"),
        Coverage("go.sum", False, "lock file"),
    ]
    assert [file.is_analysed for file in report.coverage] == [True, False, False]
    assert (report.prompt_version, report.usage["calls"]) == ("", 0)


NAMED_VALUES = [
    json.dumps({"source": ['password = "V"\n']}),
    json.dumps({"source": ['login({"api_key": "V"})']}),
    json.dumps({"source": ["%env DB_PASSWORD=V\n"]}),
    '"Server=db;User Id=app;Password=V"',
    'connectionString="Data Source=db;Uid=app;Pwd=V;Encrypt=true"',
    'environment: ["DB_PASSWORD=V"]',
    '<add key="SmtpPassword" value="V" />',
    '<property name="db.password">V</property>',
    '<setting name="Password">\n  <value>V</value>',
    "<password>V</password>",
    "<key>ApiToken</key>\n<string>V</string>",
    'const password: string = "V";',
    'val apiKey: String? = "V"',
    'const TOKEN: &\'static str = "V";',
    'password: str | None = "V"',
    'var password string = "V"',
    'char password[] = "V";',
    'public string Password { get; set; } = @"V";',
    '#define WIFI_PASSWORD "V"',
    "- name: DB_PASSWORD\n  value: V",
    '- name: DB_PASSWORD\r\n  value: "V"\r\n',
    '{"name": "API_TOKEN", "value": "V"}',
    'variable "db_password" {\n  type    = string\n  default = "V"\n}',
    "define('DB_PASSWORD', 'V');",
    'source.setPassword("V");',
    "ENV DB_PASSWORD V",
    "login --password V --quiet",
    "DB_PASSWORD ?= V",
]


@pytest.mark.parametrize("form", NAMED_VALUES)
def test_a_secret_is_reported_and_hidden_however_its_format_names_it(form):
    before, _, after = form.rpartition("V")
    text = before + RANDOM[:14] + after
    assert [(text[each.start : each.end], bool(each.kind)) for each in find_secrets(text)] == [(RANDOM[:14], True)]
    assert redact(text) == f"{before}[redacted]{after}"


@pytest.mark.parametrize(
    "form", ["Server=db;Password={};", "name: DB_PASSWORD\nvalue: {}", "<password>{}</password>", 'password = \\"{}\\"']
)
def test_a_plain_word_as_a_password_is_hidden_in_those_formats_too(form):
    assert redact(form.format("swordfish")) == form.format("[redacted]")


def test_a_changed_value_under_an_unchanged_name_is_reported_and_both_are_hidden(found):
    base, head = ({"pod.yaml": f"- name: DB_PASSWORD\n  value: {value}\n"} for value in (RANDOM[:14], RANDOM[14:]))
    assert found(head, base) == [("secrets", "pod.yaml", 2, "security")]
    assert NumberedDiff(diff_of(head, base)[0]).render().count("value: [redacted]") == 2


def test_a_manuals_example_key_is_no_finding(found):
    text = f"key = 'AKIA{'IOSFODNN7'}EXAMPLE'\ntoken = 'ghp_{'x' * 36}'\nsecret = 'sk-proj-your-key-goes-here-1234'\n"
    assert found({"a.py": text, "README.md": text}) == []


@pytest.mark.parametrize(("opening", "closing"), [("```diff", "```"), ("~~~~", "~~~~")])
def test_a_conflict_in_a_markdown_fence_is_an_example(found, opening, closing):
    conflict = "<<<<<<< HEAD\na\n=======\nb\n>>>>>>> topic\n"
    start = f"{opening}\n{numbered(10)}"  # The diff does not show where the fence opens.
    head, base = f"{start}{conflict}{closing}\n{conflict}", f"{start}{closing}\n"
    assert found({"a.md": head}, {"a.md": base}) == [("conflict-markers", "a.md", 18, "bug")]


def test_a_link_is_not_analysed_as_code(review):
    patch = "diff --git a/alias.py b/alias.py\nnew file mode 120000\n--- /dev/null\n+++ b/alias.py\n"
    started = review(provider=None)
    started.brief = replace(started.brief, files=parse_diff(f"{patch}@@ -0,0 +1 @@\n+lib/real.py\n"))
    outcome = started.advance()
    assert isinstance(outcome, Finished)
    assert [(f.reviewed, f.reason, f.checked_by) for f in outcome.report.coverage] == [
        (False, "a link to lib/real.py", [])
    ]


def test_coverage_names_the_model_beside_the_analysers(review):
    report = review({"a.py": "a = 1\n", "b.rs": "b\n", "go.sum": "c\n"}).advance().report
    scans = ["secrets", "conflict-markers"]
    assert [file.checked_by for file in report.coverage] == [["model", "ruff", *scans], ["model", *scans], scans]


WARNS = "import warnings\n\nwarnings.warn(_('old'))\n"


@pytest.mark.parametrize(
    ("settings", "left"),
    [
        ({"pyproject.toml": "[tool.ruff]\nbuiltins = ['_']\nlint.ignore = ['B028']"}, []),
        ({"ruff.toml": "builtins = ['other']\nextend-ignore = ['B']"}, ["F821"]),
        ({"ruff.toml": "[lint]\nselect = ['B028']\nignore = ['B', 'F8']"}, ["B028"]),
        ({"ruff.toml": "[lint]\nselect = ['E']"}, ["B028", "F821"]),
        ({".ruff.toml": "[lint.per-file-ignores]\n'**/{app,lib}/*.py' = ['F821']\n'!app/**' = ['ALL']"}, ["B028"]),
        ({"ruff.toml": "extend-exclude = ['app']"}, []),
        ({"ruff.toml": "ignore = ['F']", "app/ruff.toml": "ignore = ['B']"}, ["F821"]),
        ({"ruff.toml": "ignore = ['F']", "app/ruff.toml": "extend = '../ruff.toml'\nignore = ['B']"}, []),
        ({"ruff.toml": "ignore = ['F']", "app/pyproject.toml": "[project]"}, ["B028"]),
        ({"ruff.toml": "extend = 'ruff.toml'\nlint = 3\nignore = 'B'", "app/ruff.toml": "["}, ["B028", "F821"]),
    ],
)
def test_the_bases_ruff_settings_are_respected(found, settings, left):
    settings = {path: f"{text}\n" for path, text in settings.items()}
    assert sorted(each[3] for each in found({"app/a.py": WARNS, **settings}, settings)) == left
