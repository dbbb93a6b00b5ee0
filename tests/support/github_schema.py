"""Holds the fake GitHub to GitHub's OpenAPI description, by way of githubkit's models."""

import datetime
import types
import typing

from githubkit_schemas.latest import models
from pydantic import BaseModel

_FILLERS = {str: "x", int: 1, float: 1.0, bool: False, datetime.datetime: "2026-01-01T00:00:00Z"}


def reply(model_name, fields):
    """`fields` with whatever else the model requires. Fails on a field that it does not have, or of the wrong type."""
    model = getattr(models, model_name)
    whole = _complete(model, fields)
    model.model_validate(whole)
    return whole


def check_request(model_name, body):
    model = getattr(models, model_name)
    model.model_validate(body)
    _complete(model, body)


def _options(annotation):
    if typing.get_origin(annotation) is typing.Annotated:
        return _options(typing.get_args(annotation)[0])
    if typing.get_origin(annotation) in (typing.Union, types.UnionType):
        return [option for part in typing.get_args(annotation) for option in _options(part)]
    return [annotation]


def _is_model(option):
    return isinstance(option, type) and not typing.get_origin(option) and issubclass(option, BaseModel)


def _complete(model, given):
    model.model_rebuild()
    known = {field.alias or name: field for name, field in model.model_fields.items()}
    assert not set(given) - set(known), f"{model.__name__} has no {set(given) - set(known)}"
    missing = {
        name: _filler(field.annotation) for name, field in known.items() if name not in given and field.is_required()
    }
    return missing | {name: _nested(known[name].annotation, value) for name, value in given.items()}


def _nested(annotation, value):
    for option in _options(annotation):
        if isinstance(value, dict) and _is_model(option):
            return _complete(option, value)
        if isinstance(value, list) and typing.get_origin(option) is list:
            return [_nested(typing.get_args(option)[0], item) for item in value]
    return value


def _filler(annotation):
    options = _options(annotation)
    first = options[0]
    if type(None) in options:
        return None
    if _is_model(first):
        return _complete(first, {})
    if typing.get_origin(first) is typing.Literal:
        return typing.get_args(first)[0]
    return [] if typing.get_origin(first) is list else _FILLERS[first]
