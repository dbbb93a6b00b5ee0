"""Finds secrets in text by their shape alone: nothing is ever sent anywhere to be verified."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

REDACTED = "[redacted]"
_MAX_ECHOES = 50  # Distinct values that are also looked for away from the place that gave them away.

# Each pattern opens with a literal, which lets the regex engine skip ahead; `_issued` checks the word boundary.
_ISSUED = [
    (kind, re.compile(pattern))
    for kind, pattern in [
        ("an AWS access key", r"A[KS]IA[0-9A-Z]{16}\b"),
        ("a GitHub token", r"gh[pousr]_[A-Za-z0-9]{30,}"),
        ("a GitHub token", r"github_pat_\w{40,}"),
        ("a GitLab token", r"gl(?:pat|ptt|rt|dt)-[\w.-]{19,}\w"),
        ("a Google API key", r"AIza[\w-]{35,}"),
        ("a Google client secret", r"GOCSPX-[\w-]{24,}"),
        ("a Slack token", r"xox[abeprs]-\d[A-Za-z0-9-]{10,}"),
        ("a Slack webhook", r"hooks\.slack\.com/services/T\w+/B\w+/\w{16,}"),
        ("a Stripe key", r"k_live_(?<=[sr]k_live_)[A-Za-z0-9]{16,}"),
        ("a model provider's key", r"sk-(?:(?:proj|ant|svcacct|admin)-[\w-]{20,}|[A-Za-z0-9]{32,})"),
        ("a SendGrid key", r"SG\.[\w-]{22}\.[\w-]{43}"),
        ("an npm token", r"npm_[A-Za-z0-9]{36}\b"),
        ("a PyPI token", r"pypi-AgE[\w-]{50,}"),
        ("a Hugging Face token", r"hf_[A-Za-z0-9]{34,}"),
        ("a signed web token", r"eyJ(?<![\w-]eyJ)[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]{16,}"),
    ]
]
_KEY_BLOCK = re.compile(r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----((?:(?!-----).){0,12000})", re.DOTALL)
_KEY_MATERIAL = re.compile(r"(?<!\\)[A-Za-z0-9+/]{20,}=*|(?<!\\)[A-Za-z0-9+/]{2,19}={1,2}(?=\r?$|\\n)", re.MULTILINE)
# A hunk can show the middle of a key without its header.
_LONE_KEY_LINE = re.compile(r"\n[ \t]*+([A-Za-z0-9+/]{64}(?:[A-Za-z0-9+/]{6})?)(?=\r?\n|\Z)")
_URL_PASSWORD = re.compile(r"://[^\s:/@\"']{0,100}+:([^\s/@\"']{3,200}+)@([\w.-]*)")
_BEARER = re.compile(r"B(?:earer|asic) ([\w.~+/-]{20,}+=*)")
_ASSIGNMENT = (
    r"""["']?\]?(?:: ?str)?[ \t]{0,40}+(?::=|=>|[=:])[ \t]{0,40}+"""
    # Looked at and not consumed, since a value that turns out to be an address can hold another assignment.
    r"""(?=b?(?P<quote>["'`])(?P<quoted>[^\s"'`]{6,500}+)(?P=quote)|(?P<bare>[^\s"'`;]{8,500}+)(?![^\s;]))"""
)
_KEY_NAMES = "|".join(
    f"(?<={word}key)|(?<={word}[_-]key)" for word in ("api", "access", "private", "account", "signing")
)
# Matched against lower-cased text, which is many times faster than ignoring case. True: even a plain word is hidden.
_ASSIGNED = [
    (re.compile(name + _ASSIGNMENT), always)
    for name, always in [
        ("pass(?:word|wd|phrase)", True),
        ("secret(?:[_-]?key(?:_base)?)?", True),
        ("_p(?:ass|wd)", False),
        ("token", False),
        (f"key(?:{_KEY_NAMES})", False),
    ]
]
_ANY_KEY = re.compile("key" + _ASSIGNMENT)
_TEMPLATE = re.compile(r"^(?:[$<{%]|\[redacted\]|\*+$)|[$#]\{|\{\{")
_PLACEHOLDER = re.compile(r"example|change.?me|dummy|sample|fake|test|your|xxxx|placeholder|password|secret", re.I)
_NAME_IN_CODE = re.compile(r"(?:_*+[A-Z]{0,2}+[a-z]{2,}+\d{0,3}+)++|[A-Za-z]++\d{0,3}(?:_[A-Za-z]++\d{0,3}|_\d{1,3})++")
_NOT_AN_EXPRESSION = re.compile(r"[\w+/=!@#%^&*~-]++")
_PLAIN_SETTING = re.compile(r"[A-Za-z](?:[\w!@#$%^&*+~-]|\.(?=\d))*+")
# What no name or number in code looks like: digits in three places, or digits and then a word.
_SCRAMBLED = re.compile(r"(?<![^\W_])(?!0x)(?:(?:[A-Za-z]*+\d++){3}|\d++[A-Za-z]{3})")


@dataclass(frozen=True)
class Secret:
    start: int
    end: int
    kind: str = ""  # Empty when it is worth hiding but too doubtful to tell anyone about.
    issued: bool = False  # Has a shape that only a real credential has.


def find_secrets(text: str) -> list[Secret]:
    """In order, and never across a line break."""
    found = sorted([*_issued(text), *_private_keys(text), *_named(text)], key=lambda secret: secret.start)
    apart: list[Secret] = []
    for secret in found:
        if apart and secret.start < apart[-1].end:
            last = apart.pop()
            surer = max(last, secret, key=lambda each: (each.issued, bool(each.kind)))
            secret = Secret(last.start, max(last.end, secret.end), surer.kind, surer.issued)
        apart.append(secret)
    return apart


def secret_values(text: str) -> list[str]:
    """The secrets in `text` that would still be secrets if they were quoted with nothing around them."""
    return _values(text, find_secrets(text))


def redact(text: str, known: Iterable[str] = ()) -> str:
    """Hide every secret and keep every line break, so that line numbers hold."""
    secrets = find_secrets(text)
    pieces, position = [], 0
    for secret in secrets:
        pieces += [text[position : secret.start], REDACTED]
        position = secret.end
    redacted = "".join([*pieces, text[position:]])
    for value in (*_values(text, secrets), *known):
        redacted = redacted.replace(value, REDACTED)
    return redacted


def _values(text: str, secrets: list[Secret]) -> list[str]:
    values = dict.fromkeys(text[secret.start : secret.end] for secret in secrets)
    return [value for value in values if _looks_random(value)][:_MAX_ECHOES]


def _issued(text: str) -> Iterator[Secret]:
    for kind, pattern in _ISSUED:
        for match in pattern.finditer(text):
            start = match.start() - match[0].startswith("k_live_")
            before = text[max(start - 2, 0) : start]
            if not before[-1:].isalnum() or before == "\\n":
                yield Secret(start, match.end(), kind, issued=True)


def _private_keys(text: str) -> Iterator[Secret]:
    for block in _KEY_BLOCK.finditer(text):
        for index, match in enumerate(_KEY_MATERIAL.finditer(text, *block.span(1))):
            opens_key = index == 0 and match.start() - block.start(1) < 100 and len(match[0]) >= 32
            yield Secret(*match.span(), "a private key" if opens_key else "", issued=opens_key)
    for match in _LONE_KEY_LINE.finditer(f"\n{text}"):
        if match[1].lower() != match[1] != match[1].upper():  # A hash is written in one case.
            yield Secret(match.start(1) - 1, match.end(1) - 1)


def _named(text: str) -> Iterator[Secret]:
    for match in _URL_PASSWORD.finditer(text):
        if not _TEMPLATE.search(match[1]):
            yield _doubtful(
                match[1], match.start(1), "" if match[2] in ("localhost", "127.0.0.1") else "a password in a URL"
            )
    for match in _BEARER.finditer(text):
        if _looks_random(match[1]):
            yield _doubtful(match[1], match.start(1), "an authorization header")
    lowered = text.encode("ascii", "replace").decode().lower()  # One character for each, so that offsets hold.
    for pattern, always in _ASSIGNED:
        for match in pattern.finditer(lowered):
            start, value = _assigned(text, match)
            if _TEMPLATE.search(value) and not _SCRAMBLED.search(value):
                continue
            if _looks_random(value) and (match["quote"] or not _is_code(value)):
                is_doubtful = match[0].startswith("_p") or _may_be_code(value, is_quoted=bool(match["quote"]))
                yield _doubtful(value, start, "" if is_doubtful else "a hard-coded credential")
            elif always if match["quote"] else _is_plain_setting(text[match.start() : start], value, always):
                yield Secret(start, start + len(value))
    for match in _ANY_KEY.finditer(lowered):  # Most keys are for sorting or caching, so these are never reported.
        start, value = _assigned(text, match)
        if any(len(word) >= 16 and _SCRAMBLED.match(word) for word in re.findall(r"[A-Za-z0-9]+", value)):
            yield Secret(start, start + len(value))


def _assigned(text: str, match: re.Match[str]) -> tuple[int, str]:
    start, end = match.span("quoted" if match["quote"] else "bare")
    return start, text[start:end]


def _is_code(value: str) -> bool:
    if _NOT_AN_EXPRESSION.fullmatch(value):
        return bool(_NAME_IN_CODE.fullmatch(value))
    return "://" in value or not _SCRAMBLED.search(value)


def _may_be_code(value: str, *, is_quoted: bool) -> bool:
    """It has the shape of a template or an expression, and only its digits suggest otherwise."""
    return bool(_TEMPLATE.search(value)) or not (is_quoted or _NOT_AN_EXPRESSION.fullmatch(value))


def _is_plain_setting(lead_in: str, value: str, is_password: bool) -> bool:
    """Whether unquoted words are the value itself, as in an env or YAML file, and not the name of a variable."""
    if lead_in.isupper() and re.fullmatch(r"[\w-]+=", lead_in):
        return bool(_PLAIN_SETTING.fullmatch(value))
    is_words = is_password and value.isalpha() and value.islower()
    return is_words and (len(value) >= 16 or (lead_in.isupper() and ":" in lead_in))


def _doubtful(value: str, start: int, kind: str) -> Secret:
    convincing = _looks_random(value) and len(set(value)) >= 9 and not _PLACEHOLDER.search(value)
    return Secret(start, start + len(value), kind if convincing else "")


def _looks_random(value: str) -> bool:
    return len(value) >= 8 and any(map(str.isdigit, value)) and any(map(str.isalpha, value))
