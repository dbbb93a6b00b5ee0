"""A tool's arguments as form fields. What is typed is read as the JSON type that the argument had."""

import json
import math
import re
from dataclasses import dataclass
from typing import Any

from reviews.approvals.choices import tidy
from reviews.errors import Invalid

LONGEST_SINGLE_LINE = 70
NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


@dataclass
class Argument:
    field: str
    key: str | None  # None: this one field holds all the arguments.
    value: Any
    schema: dict[str, Any]
    typed: str | None = None

    @property
    def label(self) -> str:
        return "Arguments" if self.key is None else self.key

    @property
    def shown(self) -> str:
        return self.value if isinstance(self.value, str) else json.dumps(self.value, indent=2, ensure_ascii=False)

    @property
    def text(self) -> str:
        return self.shown if self.typed is None else self.typed

    @property
    def options(self) -> list[str]:
        if isinstance(self.value, bool):
            return ["true", "false"]
        listed = self.schema.get("enum")
        if isinstance(listed, list) and self.value in listed and all(isinstance(each, str) for each in listed):
            return listed
        return []

    @property
    def kind(self) -> str:
        if isinstance(self.value, str):
            return "line" if len(self.value) <= LONGEST_SINGLE_LINE and self.value.isprintable() else "text"
        return "number" if type(self.value) in (int, float) else "json"

    def read(self) -> Any:
        text = tidy(self.text)
        if text == tidy(self.shown):
            return self.value
        if self.kind == "number":
            return self._number(text.strip())
        return text if isinstance(self.value, str) else self._json(text)

    def _number(self, text: str) -> int | float:
        if not NUMBER.fullmatch(text) or len(text) > 100 or not math.isfinite(float(text)):
            raise Invalid(f"{self.label} must be a number, such as 1200 or 12.5, with no unit and no comma.")
        if isinstance(self.value, int) and re.fullmatch(r"[+-]?\d+\.?0*" if "." in text else r"[+-]?\d+", text):
            return int(text.partition(".")[0])
        return float(text)

    def _json(self, text: str) -> Any:
        try:
            value = json.loads(text)
            json.dumps(value, indent=2, allow_nan=False)
        except (ValueError, RecursionError) as error:
            raise Invalid(f"{self.label} is not valid JSON ({error}). Put text in double quotes.") from error
        if self.key is None and not (isinstance(value, dict) and value.keys() >= self.value.keys()):
            raise Invalid("The arguments must stay a JSON object, with every name that it had.")
        return value


def arguments_of(prefix: str, args: dict[str, Any], schema: Any, *, as_one: bool) -> list[Argument]:
    if as_one:
        return [Argument(prefix, None, args, {})]
    properties = _mapping(_mapping(schema).get("properties"))
    return [
        Argument(f"{prefix}-{index}", key, value, _mapping(properties.get(key)))
        for index, (key, value) in enumerate(args.items())
    ]


def read_arguments(arguments: list[Argument]) -> dict[str, Any]:
    if arguments and arguments[0].key is None:
        return arguments[0].read()
    return {each.label: each.read() for each in arguments}


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
