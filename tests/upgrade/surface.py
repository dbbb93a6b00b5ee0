"""A script that prints, as JSON, the public surface of whichever Countersign is first on the import path.

Each fact is a sentence. A later version must still offer whatever is in `offers`. `demands` says, for each command and
request body, what a caller must supply, and a later version may not add to that. Nothing here connects to a server.
"""

import argparse
import ast
import base64
import importlib
import json
import os
import re
import sys
from pathlib import Path
from unittest import mock

import django
from django.apps import apps
from django.core.exceptions import ImproperlyConfigured
from django.core.management import get_commands, load_command_class
from django.urls import URLResolver, get_resolver

import portal

ROOT = Path(portal.__file__).parents[1]
PACKAGES = ("agent", "portal", "reviews")
READS_A_VARIABLE = re.compile(r"os\.environ\.get|os\.getenv|environment\.\w+")
SAMPLE_VALUES = (
    "7",
    "debug",
    "text",
    "https://countersign.example",
    "reviews@countersign.example",
    "postgresql://someone@127.0.0.1:1/sample",
    "redis://127.0.0.1:1/0",
    "smtp://127.0.0.1:1",
    base64.b64encode(bytes(32)).decode(),
)

offers, demands = set(), {}


def routes(patterns, prefix="", namespace=""):
    """Each route's pattern, and its name with its namespace."""
    for each in patterns:
        pattern = prefix + str(each.pattern).removeprefix("^").removesuffix("$")
        if isinstance(each, URLResolver):
            yield from routes(each.url_patterns, pattern, f"{each.namespace}:" if each.namespace else namespace)
        else:
            yield pattern, each.name and namespace + each.name


def describe_routes():
    for pattern, _ in routes(get_resolver().url_patterns):
        pattern = re.sub(r"\?P<\w+>|:\w+(?=>)", "", pattern)  # Parameters' names are internal.
        # The admin lists its apps in one pattern, and may gain more.
        listed = re.search(r"\(([\w|]+)\)", pattern)
        patterns = [pattern.replace(listed[0], each) for each in listed[1].split("|")] if listed else [pattern]
        offers.update(f"route /{each}" for each in patterns)


def describe_api():
    from drf_spectacular.generators import SchemaGenerator

    document = SchemaGenerator().get_schema(public=True)

    def resolved(schema):
        if "$ref" in schema:
            return resolved(document["components"]["schemas"][schema["$ref"].split("/")[-1]])
        parts = [*schema.get("allOf", ()), *schema.get("oneOf", ())]
        return {key: value for part in reversed(parts) for key, value in resolved(part).items()} | schema

    def describe(where, schema, is_input):
        schema = resolved(schema)
        offers.add(where)
        offers.update(f"{where} can be {value!r}" for value in schema.get("enum", ()))
        if "type" in schema:
            offers.add(f"{where} has the type {schema['type']}")
        if is_input:
            demands[where] = sorted(schema.get("required", ()))
            if schema.get("nullable"):
                offers.add(f"{where} may be null")
        elif not schema.get("nullable"):
            offers.add(f"{where} is never null")
        for name, inner in schema.get("properties", {}).items():
            describe(f"{where}.{name}", inner, is_input)
        if "items" in schema:
            describe(f"{where}[]", schema["items"], is_input)

    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            call = f"API {method.upper()} {re.sub(r'{[^}]+}', '{}', path)}"
            query = [each for each in operation.get("parameters", ()) if each["in"] == "query"]
            demands[call] = sorted(each["name"] for each in query if each.get("required"))
            for each in query:
                describe(f"{call} ?{each['name']}", each["schema"], is_input=True)
            for kind, body in operation.get("requestBody", {}).get("content", {}).items():
                describe(f"{call} takes {kind} body", body["schema"], is_input=True)
            for status, response in operation["responses"].items():
                offers.add(f"{call} answers {status}")
                for kind, body in response.get("content", {}).items():
                    describe(f"{call} answers {status} with {kind} body", body["schema"], is_input=False)


def describe_parser(command, parser):
    offers.add(command)
    demands[command] = []
    position = 0
    for action in parser._actions:  # argparse has no public way to list them.
        position += not action.option_strings
        names = action.option_strings or [f"argument {position}"]
        if action.required:
            demands[command].append(names[0])
        for name in names:
            offers.add(f"{command} {name} takes {'no value' if action.nargs == 0 else 'a value'}")
            offers.update(f"{command} {name} can be {choice}" for choice in action.choices or ())
        if action.nargs == argparse.PARSER:
            for name, inner in action.choices.items():
                describe_parser(f"{command} {name}", inner)


def describe_commands():
    for name, app in get_commands().items():
        if app.split(".")[0] in PACKAGES:
            describe_parser(f"command {name}", load_command_class(app, name).create_parser("countersign", name))


def loaded_settings(**variables):
    """The settings that these variables give, or None if they are refused; and the names that were looked up."""
    for name in [name for name in sys.modules if name.startswith("portal.settings")]:
        del sys.modules[name]
    with mock.patch.dict(os.environ, variables), mock.patch.object(os.environ, "get", wraps=os.environ.get) as get:
        try:
            module = vars(importlib.import_module("portal.settings"))
        except ImproperlyConfigured:
            return None, set()
    values = {name: re.sub(r" at 0x\w+", "", repr(value)) for name, value in module.items() if name.isupper()}
    return values, {call.args[0] for call in get.call_args_list}


def variables_in_source():
    """Those that are read only when they are needed, such as a command's secrets."""
    sources = (file.read_text() for package in PACKAGES for file in (ROOT / package).rglob("*.py"))
    nodes = (node for source in sources if "environ" in source for node in ast.walk(ast.parse(source)))
    for call in (node for node in nodes if isinstance(node, ast.Call) and node.args):
        if READS_A_VARIABLE.fullmatch(ast.unparse(call.func)) and isinstance(call.args[0], ast.Constant):
            yield call.args[0].value


def describe_settings():
    usual, looked_up = loaded_settings()
    offers.update(f"variable {name} is read" for name in {*looked_up, *variables_in_source()})
    for name in looked_up:
        for value in SAMPLE_VALUES:
            changed = loaded_settings(**{name: value})[0] or usual
            offers.update(f"variable {name} sets {each}" for each in usual if changed.get(each) != usual[each])


def describe_stored_names():
    offers.update(f"app {config.label}" for config in apps.get_app_configs() if config.name.startswith(PACKAGES))


if __name__ == "__main__":
    os.environ["DJANGO_SETTINGS_MODULE"] = "portal.settings"
    django.setup()
    describe_routes()
    describe_api()
    describe_commands()
    describe_stored_names()
    describe_settings()
    named_routes = {name: pattern for pattern, name in routes(get_resolver().url_patterns) if name}
    json.dump({"root": str(ROOT), "offers": sorted(offers), "demands": demands, "routes": named_routes}, sys.stdout)
