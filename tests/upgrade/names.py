"""Reads the public Python names of a release from its source, and says which of them today's code no longer honours."""

import ast
import importlib
import inspect
from dataclasses import dataclass, field
from inspect import Parameter

from celery import Task

PACKAGES = ("countersign_client",)
BY_POSITION = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
BY_NAME = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
PROPERTIES = {"property", "cached_property", "setter"}
MISSING = object()


@dataclass
class Definition:
    """`parameters` is None for what is not called, and for a class that inherits its constructor."""

    name: str
    kind: str  # class, function, property, field (only annotated) or constant
    parameters: list[Parameter] | None = None
    members: list["Definition"] = field(default_factory=list)


def module_name(path):
    """None for a file outside the packages, for a migration, and for `__main__`, which runs when it is imported."""
    parts = path.removeprefix("client/src/").removesuffix(".py").removesuffix("/__init__").split("/")
    return ".".join(parts) if parts[0] in PACKAGES and not {"migrations", "__main__"} & set(parts) else None


def definitions(source, is_package=False):
    """What a module defines, or for a package that defines nothing, what it imports in order to pass it on."""
    body = ast.parse(source).body
    found = list(_defined(body, {node.name: node for node in body if isinstance(node, ast.ClassDef)}))
    passes_on = is_package and not found
    for node in body:
        if passes_on and isinstance(node, ast.ImportFrom) and (node.level or node.module.split(".")[0] in PACKAGES):
            found += [Definition(alias.asname or alias.name, "constant") for alias in node.names if alias.name != "*"]
    return [item for item in found if item.kind != "field" and not item.name.startswith("_")]


def _defined(body, classes):
    for node in body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            if _decorators(node) & PROPERTIES:
                yield Definition(node.name, "property")
            elif "overload" not in _decorators(node):
                yield Definition(node.name, "function", _parameters(node.args))
        elif isinstance(node, ast.ClassDef):
            members = [item for item in _defined(node.body, classes) if _is_public_member(item)]
            yield Definition(node.name, "class", _generated_constructor(node, classes), members)
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                for name in ast.walk(target):
                    if isinstance(name, ast.Name) and isinstance(name.ctx, ast.Store):
                        yield Definition(name.id, "constant" if node.value else "field")


def _is_public_member(item):
    if item.name.startswith("__"):
        return item.kind == "function" and item.name != "__post_init__"
    return not item.name.startswith("_") and item.name != "Meta"


def _decorators(node):
    return {ast.unparse(getattr(decorator, "func", decorator)).split(".")[-1] for decorator in node.decorator_list}


def _parameter(name, kind, optional):
    return Parameter(name, kind, default=... if optional else Parameter.empty)


def _parameters(args):
    positional = [(arg, Parameter.POSITIONAL_ONLY) for arg in args.posonlyargs]
    positional += [(arg, Parameter.POSITIONAL_OR_KEYWORD) for arg in args.args]
    required = len(positional) - len(args.defaults)
    found = [_parameter(arg.arg, kind, index >= required) for index, (arg, kind) in enumerate(positional)]
    if args.vararg:
        found.append(Parameter(args.vararg.arg, Parameter.VAR_POSITIONAL))
    for arg, default in zip(args.kwonlyargs, args.kw_defaults, strict=True):
        found.append(_parameter(arg.arg, Parameter.KEYWORD_ONLY, default is not None))
    if args.kwarg:
        found.append(Parameter(args.kwarg.arg, Parameter.VAR_KEYWORD))
    return found


def _keywords(node):
    return {keyword.arg: ast.unparse(keyword.value) for keyword in getattr(node, "keywords", [])}


def _generated_constructor(node, classes):
    """The parameters that a dataclass or a named tuple gets from its fields."""
    bases = [ast.unparse(base) for base in node.bases]
    if "dataclass" not in _decorators(node) and "NamedTuple" not in bases:
        return None
    found = {}
    for base in bases:
        if base in classes:
            found |= {item.name: item for item in _generated_constructor(classes[base], classes) or []}
    by_name = any(_keywords(decorator).get("kw_only") == "True" for decorator in node.decorator_list)
    for line in node.body:
        if not isinstance(line, ast.AnnAssign) or "ClassVar" in ast.unparse(line.annotation):
            continue
        is_field_call = isinstance(line.value, ast.Call) and ast.unparse(line.value.func).split(".")[-1] == "field"
        options = _keywords(line.value) if is_field_call else {}
        if options.get("init") == "False":
            continue
        optional = bool(options.keys() & {"default", "default_factory"}) if is_field_call else line.value is not None
        kind = Parameter.KEYWORD_ONLY if by_name or options.get("kw_only") == "True" else BY_POSITION[1]
        found[line.target.id] = _parameter(line.target.id, kind, optional)
    return list(found.values())


def refused_calls(old, new):
    """Why a call that suits the parameters `old` might not suit `new`."""
    kinds = {item.kind for item in new}
    by_position = [item for item in new if item.kind in BY_POSITION]
    by_name = {item.name: item for item in new if item.kind in BY_NAME}
    matched = set()
    for index, before in enumerate(item for item in old if item.kind in BY_POSITION):
        now = by_position[index] if index < len(by_position) else None
        if now is None and kinds >= set(VARIADIC):
            continue
        if now is None or (before.kind in BY_NAME and by_name.get(before.name) is not now):
            yield f"parameter {index + 1} was `{before.name}` and is {f'`{now}`' if now else 'gone'}"
        elif before.default is not Parameter.empty and now.default is Parameter.empty:
            yield f"`{before.name}` is no longer optional"
        matched.add(now and now.name)
    for before in old:
        now = by_name.get(before.name)
        if before.kind in VARIADIC and before.kind not in kinds:
            yield f"`{before}` is gone"
        elif before.kind == Parameter.KEYWORD_ONLY:
            matched.add(before.name)
            if now is None and Parameter.VAR_KEYWORD not in kinds:
                yield f"`{before.name}` is gone"
            elif now and before.default is not Parameter.empty and now.default is Parameter.empty:
                yield f"`{before.name}` is no longer optional"
    for now in new:
        if now.name not in matched and now.kind not in VARIADIC and now.default is Parameter.empty:
            yield f"`{now.name}` is new and required"


def _declared(owner):
    """Fields are not always attributes of their class: forms, serializers and dataclasses keep them elsewhere."""
    names = {name for base in owner.__mro__ for name in inspect.get_annotations(base)}
    return names | set(getattr(owner, "declared_fields", ())) | set(getattr(owner, "_declared_fields", ()))


def _member(owner, name):
    if not inspect.isclass(owner):
        return getattr(owner, name, MISSING)
    value = inspect.getattr_static(owner, name, MISSING)
    if value is MISSING and name in _declared(owner):
        return None
    return value.__func__ if isinstance(value, classmethod | staticmethod) else value


def _signature(value):
    if isinstance(value, Task):
        value = getattr(value.run, "__func__", value.run)
    return list(inspect.signature(value).parameters.values())


def _left_to_the_base_class(owner, item):
    """An override such as `save(self, *args, **options)` only ever accepted what the inherited method accepts."""
    forwarded = [parameter.kind for parameter in item.parameters[1:]] == list(VARIADIC)
    return forwarded and inspect.isclass(owner) and item.name not in vars(owner)


def misses_in(owner, expected, prefix):
    for item in expected:
        where, value = f"{prefix}.{item.name}", _member(owner, item.name)
        if value is MISSING:
            yield f"{where}: this {item.kind} is gone"
        elif item.kind == "class" and not inspect.isclass(value):
            yield f"{where}: it is no longer a class"
        elif item.kind == "function" and not callable(value):
            yield f"{where}: it can no longer be called"
        elif item.kind == "property" and inspect.isfunction(value):
            yield f"{where}: this property has become a method"
        else:
            if item.parameters is not None and not _left_to_the_base_class(owner, item):
                yield from (f"{where}: {reason}" for reason in refused_calls(item.parameters, _signature(value)))
            yield from misses_in(value, item.members, where)


def misses(files):
    """One line for each name in `files`, a release's sources by path, that is gone or takes other arguments."""
    for path, source in files.items():
        if (name := module_name(path)) is None:
            continue
        try:
            module = importlib.import_module(name)
        except ImportError as error:
            yield f"{name}: this module does not import ({error})"
        else:
            yield from misses_in(module, definitions(source, path.endswith("__init__.py")), name)
