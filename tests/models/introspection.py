"""Finding every public way to get a Quantity, and which of them a piece of code uses."""

import dataclasses
import inspect
import re
import sys
from collections.abc import Callable, Mapping

import theorykit as tk
from theorykit.modeling.results import Result
from theorykit.quantity.core import definition_of


@dataclasses.dataclass(frozen=True)
class Member:
    """A function, or a method, property or field of `owner`. A field has no `function`."""

    owner: type | None
    name: str
    annotation: object
    module: str
    function: Callable | None = None
    is_attribute: bool = False

    def __str__(self):
        return f"{self.owner.__name__}.{self.name}" if self.owner else self.name

    @property
    def words(self):
        """The names in its annotation; where that is Any, those in its code."""
        if self.annotation == "Any" and self.function:
            return self.function.__code__.co_names
        return re.findall(r"\w+", str(self.annotation))


def sources(roots):
    """The members that give Quantities, of `roots` and of every class that they hand out."""
    found, seen, waiting = [], {tk.Quantity}, list(roots)
    while waiting:
        if (owner := waiting.pop()) not in seen:
            seen.add(owner)
            for member in _members(owner):
                found += [member] * ("Quantity" in member.words)
                waiting += [x for word in member.words for x in _classes_named(word, member.module)]
    return found


def _members(owner):
    def of_function(owner, name, function, is_attribute=False):
        function = inspect.unwrap(function)
        annotation = function.__annotations__.get("return")
        return Member(owner, name, annotation, function.__module__, function, is_attribute)

    if not inspect.isclass(owner):
        yield of_function(None, owner.__name__, owner)
        return
    for kind in owner.__mro__:
        for name, annotation in inspect.get_annotations(kind).items():
            if not name.startswith("_"):
                yield Member(owner, name, annotation, kind.__module__, is_attribute=True)
        for name, member in vars(kind).items():
            function = getattr(member, "fget", None) or getattr(member, "func", member)
            if getattr(function, "__isabstractmethod__", False):
                continue  # It is never run. Its subclass's method is found in its place.
            if inspect.isfunction(function) and (name == "__getitem__" or name[0] != "_"):
                yield of_function(owner, name, function, is_attribute=function is not member)


def _classes_named(word, module):
    """Those of theorykit. One that is imported only for type checking is sought everywhere."""
    homes = [module] if hasattr(sys.modules[module], word) else list(sys.modules)
    named = (vars(sys.modules[home]).get(word) for home in homes if home.startswith("theorykit."))
    return [x for x in named if inspect.isclass(x) and x.__module__.startswith("theorykit.")]


@dataclasses.dataclass
class Usage:
    """What the modules named `suite` call as they list their cases, and the objects they hold."""

    calls: set = dataclasses.field(default_factory=set)
    objects: dict = dataclasses.field(default_factory=dict)
    cases: list = dataclasses.field(default_factory=list)

    @classmethod
    def of(cls, cases):
        usage, previous = cls(), sys.getprofile()
        sys.setprofile(usage._record)
        try:
            usage.cases += cases()
        finally:
            sys.setprofile(previous)
        return usage

    def _record(self, frame, event, result):
        caller = frame.f_back
        if caller.f_globals.get("__name__") == "theorykit.matrices.usage":  # A decorator's wrapper.
            caller = caller.f_back
        if event == "return" and caller.f_globals.get("__name__", "").endswith(".suite"):
            self.calls.add((frame.f_code, type(frame.f_locals.get("self"))))
            if isinstance(declared := frame.f_locals.get("self"), Result):
                self.calls.add((declared.method.__code__, type(frame.f_locals["model"])))
            self.objects.update({id(x): x for x in (result, frame.f_locals.get("self"))})

    def covers(self, member):
        """Whether it was called or read; for an attribute, also if its value is among the cases."""
        code, kind = member.function and member.function.__code__, member.owner or object
        if any(called is code and issubclass(owner, kind) for called, owner in self.calls):
            return True
        owners = [x for x in self.objects.values() if member.is_attribute and isinstance(x, kind)]
        return any(self._is_case(getattr(owner, member.name)) for owner in owners)

    def _is_case(self, value):
        if isinstance(value, Mapping | tuple | list):
            return any(map(self._is_case, value.values() if isinstance(value, Mapping) else value))
        return isinstance(value, tk.Quantity) and any(
            definition_of(value) == definition_of(quantity) for _, quantity in self.cases
        )
