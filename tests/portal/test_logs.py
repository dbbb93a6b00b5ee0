import json
import logging

import pytest
from django.test import Client
from django.urls import reverse

from portal.logs import JsonFormatter, TextFormatter
from reviews.logs import current_review


def record(message, **extra):
    return logging.makeLogRecord({"name": "reviews", "levelname": "INFO", "msg": message, **extra})


def test_a_line_carries_the_review_and_any_extra():
    token = current_review.set("r-1")
    line = json.loads(JsonFormatter().format(record("Drafted", input_tokens=12)))
    current_review.reset(token)
    assert (line["message"], line["review"], line["input_tokens"]) == ("Drafted", "r-1", 12)


@pytest.mark.parametrize("formatter", [JsonFormatter, TextFormatter])
@pytest.mark.parametrize(
    "leak",
    [
        record("No answer from redis://:hunter2hunter2hunter2@cache/0"),
        record("POST https://chat.example/hooks/hunter2hunter2hunter2 failed"),
        record("GET https://host.example?key=hunter2hunter2hunter2"),
        record("Not Found: /accounts/invitation/hunter2hunter2/"),
        record("Method Not Allowed (POST): /for-authors/1-7-1700000000.hunter2hunter2/"),
        record("Forbidden (CSRF cookie not set.): /accounts/password/reset/key/1-hunter2hunter2/"),
        record("Error handling request /accounts/login/?next=%2Faccounts%2Finvitation%2Fhunter2hunter2%2F"),
        record("Error handling request /accounts/oidc/sso/login/callback/?code=hunter2hunter2"),
        record("Sent Authorization: Bearer hunter2hunter2hunter2"),
        record("The key hunter2-from-the-environment was refused"),
        record("Calling", settings={"host_token": "hunter2"}),
        record("Failed", exc_info=(OSError, OSError("https://x:hunter2@host.example"), None)),
    ],
)
def test_no_secret_reaches_the_log(formatter, leak, monkeypatch):
    monkeypatch.setenv("GOOGLE_API_KEY", "hunter2-from-the-environment")
    line = formatter().format(leak)
    assert "hunter2" not in line
    assert leak.msg.split()[0] in line


def test_text_cannot_forge_a_line_or_drive_the_terminal():
    assert TextFormatter().format(record("title\n12:00:00 INFO forged \x1b[2J")).isprintable()


@pytest.mark.parametrize(
    ("route", "args"), [("accept_invitation", ["hunter2"]), ("account_reset_password_from_key", ["1", "hunter2"])]
)
def test_a_refused_link_is_logged_without_its_token(db, caplog, route, args):
    assert Client(enforce_csrf_checks=True).post(reverse(route, args=args)).status_code == 403
    [line] = map(JsonFormatter().format, caplog.records)
    assert ("/accounts/" in line, "hunter2" in line) == (True, False)
