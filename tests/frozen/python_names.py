"""The public Python names, with their parameters and members, and those of whatever they hand out."""

import inspect
import pkgutil
import re
import sys
import typing
from importlib import import_module

import ledger
from ledger._domain.catalogue import EVENT_TYPES

PACKAGES = ("ledger", "projections")
_PROTOCOLS = {"__call__", "__enter__", "__aenter__", "__iter__", "__str__", "__bool__"}
# Users are handed these, and pydantic's models, but never make one.
_HANDED_OUT = {
    *(ledger.Action, ledger.Cause, ledger.Checkpoint, ledger.Erasure, ledger.Goal, ledger.ImportReport),
    *(ledger.NotActionableError, ledger.OutcomeNotRecorded, ledger.PlanStep, ledger.Rules, ledger.Run),
    ledger.ToolContext,
}


def modules(names=PACKAGES):
    """Every module with no underscore in front of any part of its name."""
    for name in names:
        module = import_module(name)
        yield module
        inside = pkgutil.iter_modules(getattr(module, "__path__", ()))
        yield from modules([f"{name}.{found.name}" for found in inside if not found.name.startswith("_")])


def facts():
    named = {f"{module.__name__}.{name}": getattr(module, name) for module in modules() for name in module.__all__}
    homes = {value: name for name, value in named.items() if inspect.isclass(value)}
    walk = _Walk(homes)
    for name, value in named.items():
        yield name
        if inspect.isclass(value):
            yield from walk.of_class(name, value)
            if value not in _HANDED_OUT and not hasattr(value, "model_fields") and _ours(value.__init__):
                yield from walk.of_function(name, value.__init__, bound=True)
        elif callable(value):
            yield from walk.of_function(name, value)
    for topic, kind in EVENT_TYPES.items():
        yield f"event:{topic}"
        for field in kind.model_fields.keys() - ledger.Event.model_fields.keys():
            yield f"event:{topic}.{field}"
            # An earlier release would take a new word for damage, unless it came with a new `v`.
            words = [part for part in parts(kind.model_fields[field].annotation) if type(part) is str]
            version = kind.model_fields["v"].default
            yield from (f"event:{topic}.{field} may be {word!r}" for word in words)
            yield from (f"event:{topic}.{field}@v{version} needs {word!r} to be understood" for word in words)


def _ours(thing):
    return getattr(thing, "__module__", "").partition(".")[0] in PACKAGES


def _answers_a_framework(owner, member):
    """Only the framework calls it, and it is the framework's to rename."""
    return any(member in vars(base) for base in owner.__mro__ if not _ours(base))


def _hints(thing):
    """Of a class's fields, or a function's result. A name that only type checkers import must be a public one."""
    public = {name: getattr(sys.modules[package], name) for package in PACKAGES for name in dir(sys.modules[package])}
    namespace = public | vars(sys.modules[thing.__module__])
    written = inspect.get_annotations(thing)
    wanted = (
        [name for name in written if not name.startswith("_")] if inspect.isclass(thing) else {"return"} & {*written}
    )
    holder = type("Holder", (), {"__annotations__": {name: written[name] for name in wanted}})
    return typing.get_type_hints(holder, namespace, namespace)


class _Walk:
    def __init__(self, homes, above=()):
        self.homes, self.above = homes, above

    def of_class(self, name, kind):
        for base in kind.__mro__[1:]:
            if base in self.homes or (base.__module__ == "builtins" and base not in (object, BaseException)):
                yield f"{name} is a {self.homes.get(base, base.__name__)}"
        # What a public base offers stands under the base's own name.
        inherited = {above for base in kind.__mro__[1:] if base in self.homes for above in base.__mro__}
        for owner in (base for base in kind.__mro__ if _ours(base) and base not in inherited):
            yield from self._members(name, owner)

    def _members(self, name, owner):
        fields = {field: hint for field, hint in _hints(owner).items() if field != "model_config"}
        if _ours(constructor := vars(owner).get("__init__")) and constructor.__code__.co_filename.endswith(".py"):
            fields = dict.fromkeys(re.findall(r"self\.(\w+)(?::[^=\n]+)? = ", inspect.getsource(constructor))) | fields
        for member, value in list(vars(owner).items()):
            function = value.fget if isinstance(value, property) else getattr(value, "__func__", value)
            if not (inspect.isfunction(function) and _ours(function)):
                continue
            if isinstance(value, property):
                fields[member] = _hints(function).get("return")
            elif member in _PROTOCOLS or not (member.startswith("_") or _answers_a_framework(owner, member)):
                yield from self.of_function(f"{name}.{member}", function, bound=not isinstance(value, staticmethod))
        for field, hint in fields.items():
            if not field.startswith("_"):
                yield f"{name}.{field}"
                yield from self.of_type(f"{name}.{field}", hint)

    def of_function(self, name, function, bound=False):
        function, name = inspect.unwrap(function), f"{name}()"
        yield f"{name} is {'async' if inspect.iscoroutinefunction(function) else 'sync'}"
        for index, parameter in enumerate(list(inspect.signature(function).parameters.values())[bound:], 1):
            word, kind, default = parameter.name, parameter.kind, parameter.default
            if word.startswith("_") and kind is parameter.KEYWORD_ONLY:
                continue
            if kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                yield f"{name} takes any {kind.description} arguments"
                continue
            if kind is not parameter.POSITIONAL_ONLY:
                yield f"{name} takes {word}="
            if kind is not parameter.KEYWORD_ONLY:
                yield f"{name} takes {word} as argument {index}"
            if default is parameter.empty:
                yield f"{name} needs {word}"
            elif isinstance(default, str | int | float):
                yield f"{name} defaults {word} to {default!r}"
            yield from (
                f"{name} accepts {word}={value!r}" for value in parts(parameter.annotation) if type(value) is str
            )
        yield from self.of_type(name, _hints(function).get("return"))

    def of_type(self, name, hint):
        for part in parts(hint):
            if type(part) is str:
                yield f"{name} may be {part!r}"
            elif inspect.isclass(part) and part in self.homes:
                yield f"{name} gives {self.homes[part]}"
            elif inspect.isclass(part) and _ours(part) and part not in self.above:
                yield from _Walk(self.homes, (*self.above, part)).of_class(name, part)


def parts(hint):
    """The classes and literal values that a hint is made of."""
    if typing.get_origin(hint) is typing.Literal or isinstance(hint, str):
        return typing.get_args(hint)
    inner = hint if isinstance(hint, list) else typing.get_args(hint)
    return [part for argument in inner for part in parts(argument)] if inner else [hint]
