"""Finds secrets in text by their shape alone: nothing is ever sent anywhere to be verified."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from agent.isolation import GaveUp, isolated

REDACTED = "[redacted]"
_SHORT_CHARS = 50_000  # The patterns take linear time, but some text takes two hundred times as long as code does.
_SECONDS_FOR_LONG_TEXT = 2
_SECONDS_PER_CHAR = 0.5e-6
_MAX_REPEATED = 50  # How many distinct secrets are also hidden wherever else they occur in the text.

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
_URL_PASSWORD = re.compile(r"://[^\s:/@\"']{0,100}+:([^\s/@\"']{3,}+)@([\w.-]*)")
_BEARER = re.compile(r"B(?:earer|asic) ([\w.~+/-]{20,}+=*)")
_QUOTE = r"""\\?["'`]"""  # In a notebook, or any other JSON string, a quote is escaped.
_QUOTED = rf"""[b@]?(?P<quote>{_QUOTE})(?P<quoted>(?:[^\s"'`\\]|\\(?!["'])){{6,500}}+)(?P=quote)"""
# It ends at a space or a semicolon, or with the string or element that holds the whole setting.
_BARE = r"""(?P<bare>(?:[^\s"'`;\\<]|\\(?!n?["'])|<(?!/)){8,500}+)(?=[\s;]|\Z|</|(?:\\n|\\)?["'](?![\w"']))"""
_LONG = rf"[b@]?(?:{_QUOTE})?(?P<long>[\w+/=.~-]{{500,}}+)"
# Looked at and not consumed, since a value that turns out to be an address can hold another assignment. A long one is
# consumed, or each name inside it would have the rest read again.
_VALUE = f"(?:(?={_QUOTED}|{_BARE})|{_LONG})"
_GAP = r"[ \t]{0,40}+"
_TYPE = r"(?: ?: ?[\w&][\w&'.\[\]|? ]{0,30}?(?= ?=)| (?:as )?string| \{ get;[\w; ]{0,20}\})"
_ASSIGNMENT = rf"(?:{_QUOTE})?(?:\[\d*)?\]?{_TYPE}?{_GAP}(?::=|=>|\?=|[=:]){_GAP}{_VALUE}"
# The name is one field and the value the next: XML settings, Kubernetes' `env`, a Terraform variable, a plist.
_PAIR = (
    rf"(?:{_QUOTE})?(?:[,>]|</\w{{3,4}}>| \{{(?:\s{{1,40}}(?:type|description|sensitive) [^\n]{{0,200}}){{0,3}})?"
    rf"\s{{0,80}}+(?<![\w-])(?:(?:{_QUOTE})?(?:(?:parameter)?value|default)(?:{_QUOTE})?{_GAP}[=:]{_GAP}|<(?:value|string)>){_VALUE}"
)
# Only nearness ties these to the name: an element's text, the next argument, a setter's, or the next word.
_BESIDE = rf"""(?:["']?>|{_QUOTE}, ?(?={_QUOTE})|\(| {{1,8}}+){_VALUE}"""
_BEFORE_BARE_WORD = re.compile(r"(?:--|\b(?:ENV|ARG) )[\w-]*$")
_CONNECTION_PASSWORD = re.compile(r"""p(?:assword|wd) ?= ?([^\s;"'\\<]{4,}+)""")
_CONNECTION_FIELD = re.compile(r"(?:server|data source|host|database|user id|uid) ?=[^;\n\"']{1,200};")
_KEY_NAMES = "|".join(
    f"(?<={word}key)|(?<={word}[_-]key)" for word in ("api", "access", "private", "account", "signing")
)
# Matched against lower-cased text, which is many times faster than ignoring case. True: even a plain word is hidden.
_NAMES = [
    ("pass(?:word|wd|phrase)", True),
    ("secret(?:[_-]?key(?:_base)?)?", True),
    ("_p(?:ass|wd)", False),
    ("token(?<!publickeytoken)", False),  # That one is part of the name of a .NET assembly.
    (f"key(?:{_KEY_NAMES})", False),
]
_ASSIGNED = [(re.compile(name + form), always) for name, always in _NAMES for form in (_ASSIGNMENT, _PAIR)]
_NAMED_BESIDE = [re.compile(name + _BESIDE) for name, _ in _NAMES if not name.startswith("_")]
_ANY_KEY = re.compile("key" + _ASSIGNMENT)
_TEMPLATE = re.compile(r"^(?:[$<{%]|\[redacted\]|\*+$)|[$#]\{|\{\{")
# What manuals print in place of a credential. The last is the name in the usual sample of a web token.
_EXAMPLE = re.compile(r"EXAMPLE|[xX]{8}|0{16}|(?i:your[_-])|IkpvaG4gRG9lI")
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
    """The secrets in the text, in order. None overlaps another or crosses a line break.

    Raises `GaveUp` if a long text cannot be searched within the limits.
    """
    if len(text) <= _SHORT_CHARS:
        return _find_secrets(text)
    return isolated(_find_secrets, text, seconds=_SECONDS_FOR_LONG_TEXT + len(text) * _SECONDS_PER_CHAR)


def _find_secrets(text: str) -> list[Secret]:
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
    try:
        return _values(text, find_secrets(text))
    except GaveUp:  # `redact` hides all of such a text.
        return []


def holds_example(text: str) -> bool:
    """Whether a credential in the text is one that a manual prints as an example."""
    return any(_EXAMPLE.search(text, secret.start, secret.end) for secret in _find_secrets(text[:_SHORT_CHARS]))


def redact(text: str, known: Iterable[str] = ()) -> str:
    """Hide every secret and keep every line break, so that line numbers hold. What cannot be searched is all hidden."""
    try:
        secrets = find_secrets(text)
    except GaveUp:
        return f"{REDACTED}\n" * text.count("\n") + ("" if text.endswith("\n") else REDACTED)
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
    return [value for value in values if _looks_random(value)][:_MAX_REPEATED]


def _issued(text: str) -> Iterator[Secret]:
    for kind, pattern in _ISSUED:
        for match in pattern.finditer(text):
            start = match.start() - match[0].startswith("k_live_")
            before = text[max(start - 2, 0) : start]
            if not before[-1:].isalnum() or before == "\\n":
                is_real = not _EXAMPLE.search(match[0])
                yield Secret(start, match.end(), kind if is_real else "", issued=is_real)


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
    yield from _beside_names(text, lowered)
    yield from _in_connection_strings(text, lowered)
    for match in _ANY_KEY.finditer(lowered):  # Most keys are for sorting or caching, so these are never reported.
        start, value = _assigned(text, match)
        if any(len(word) >= 16 and _SCRAMBLED.match(word) for word in re.findall(r"[A-Za-z0-9]+", value)):
            yield Secret(start, start + len(value))


def _beside_names(text: str, lowered: str) -> Iterator[Secret]:
    """Values that follow a name with no `=` or `:`. Lists and prose look the same, so a plain word is left alone."""
    for match in (match for pattern in _NAMED_BESIDE for match in pattern.finditer(lowered)):
        start, value = _assigned(text, match)
        if match["long"]:
            is_value = True
        elif match[0].endswith(">"):
            is_value = text.startswith("</", start + len(value))
        else:
            is_value = bool(match["quote"] or _BEFORE_BARE_WORD.search(text, max(match.start() - 60, 0), match.start()))
        if is_value and _looks_random(value) and not _is_code(value) and not _TEMPLATE.search(value):
            yield _doubtful(value, start, "a hard-coded credential")
        elif is_value and match[0] == "password>" and not _TEMPLATE.search(value):
            yield Secret(start, start + len(value))


def _in_connection_strings(text: str, lowered: str) -> Iterator[Secret]:
    for match in _CONNECTION_PASSWORD.finditer(lowered):
        start, end = match.span(1)
        before, after = lowered[max(start - 300, 0) : start].rpartition("\n")[2], lowered[end : end + 300]
        if _CONNECTION_FIELD.search(before + after.partition("\n")[0]) and not _TEMPLATE.search(match[1]):
            yield _doubtful(text[start:end], start, "a password in a connection string")


def _assigned(text: str, match: re.Match[str]) -> tuple[int, str]:
    start, end = match.span("long" if match["long"] else "quoted" if match["quoted"] else "bare")
    return start, text[start:end]


def _is_code(value: str) -> bool:
    if _NOT_AN_EXPRESSION.fullmatch(value):
        return bool(_NAME_IN_CODE.fullmatch(value))
    return "://" in value or not _SCRAMBLED.search(value)


def _may_be_code(value: str, *, is_quoted: bool) -> bool:
    """Whether it has the shape of a template or an expression, and only its digits suggest otherwise."""
    return bool(_TEMPLATE.search(value)) or not (is_quoted or _NOT_AN_EXPRESSION.fullmatch(value))


def _is_plain_setting(lead_in: str, value: str, is_password: bool) -> bool:
    """Whether unquoted words are the value itself, as in an env or YAML file, and not the name of a variable."""
    if lead_in.isupper() and re.fullmatch(r"[\w-]+=", lead_in):
        return bool(_PLAIN_SETTING.fullmatch(value))
    is_words = is_password and value.isalpha() and value.islower()
    if is_password and re.search(r"\s\W?(?:value|string)\b", lead_in):
        return bool(_PLAIN_SETTING.fullmatch(value))
    return is_words and (len(value) >= 16 or (lead_in.isupper() and ":" in lead_in))


def _doubtful(value: str, start: int, kind: str) -> Secret:
    """A secret that is always hidden, and reported only if its value looks real."""
    convincing = _looks_random(value) and len(set(value)) >= 9 and not _PLACEHOLDER.search(value)
    return Secret(start, start + len(value), kind if convincing and not _EXAMPLE.search(value) else "")


def _looks_random(value: str) -> bool:
    return len(value) >= 8 and any(map(str.isdigit, value)) and any(map(str.isalpha, value))
