"""The numbers and operators in the user's code for an environment, and the data that it names.

They reveal edits that a short replay misses: to a rare or late rule, or to a simulator that does
not repeat itself. Names, strings, comments and rendering code are ignored.
"""

import ast
import builtins
import dis
import functools
import inspect
import re
import sys
import sysconfig
from collections.abc import Iterator, Mapping, Sequence
from importlib.util import resolve_name
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

# Qwell calls these methods, though the user's own code may never name them.
CALLED = {"__call__", "reset", "step", "action_masks"}
CONSTRUCTORS = {"__init__", "__post_init__"}
# Matched against the names that code loads. Even making a generator counts, since its many ways
# to draw cannot all be listed, and a missed draw would refuse an unchanged simulator.
RANDOM_DRAW = re.compile(
    r"\b(rand[a-z]{0,5}|\w*_random_\w+|random_\w+|\w*normal|\w+variate|uniform|integers|choices?"
    r"|sample|shuffle|permutation|gauss|poisson|exponential|binomial|dirichlet|rvs)\b"
)
CLOCK_OR_PROCESS = re.compile(
    r"\b(time|time_ns|localtime|gmtime|perf_counter|monotonic|now|today|getpid|getsockname"
    r"|uuid\d|urandom)\b"
)
UNREAD = re.compile("render|^close$")
CONSTANTS = {"LOAD_CONST", "LOAD_SMALL_INT", "RETURN_CONST"}
OPERATORS = {"BINARY_OP", "COMPARE_OP", "UNARY_NEGATIVE"}
OPERATOR_FUNCTIONS = {"min", "max", "abs"}
LIBRARY_FOLDERS = {"site-packages", "dist-packages"}


def is_users_file(file: str | None) -> bool:
    """Whether it is neither installed nor Qwell's. A notebook's cell counts as the user's."""
    libraries = (str(Path(__file__).parents[2]), sysconfig.get_path("stdlib"), "<frozen")
    if not file or file.startswith(libraries):
        return False
    return LIBRARY_FOLDERS.isdisjoint(Path(file).parts)


def _namespace(cls: type) -> dict[str, Any]:
    """The globals of a class. A class that was sent to a worker has them only in its methods."""
    for each in vars(cls).values():
        if isinstance(each, FunctionType) and each.__globals__.get("__name__") == cls.__module__:
            return each.__globals__
    module = sys.modules.get(cls.__module__)
    return vars(module) if getattr(module, cls.__name__, None) is cls else {}


def is_users_class(cls: type) -> bool:
    if cls.__module__ == "__main__" or cls.__module__ not in sys.modules:
        return True
    return is_users_file(vars(sys.modules[cls.__module__]).get("__file__"))


def _overridden(cls: type) -> set[str]:
    """The names by which a library's base class may call the user's methods."""
    bases = [base for base in cls.__mro__[:-1] if not is_users_class(base)]
    methods = (name for base in bases for name, each in vars(base).items() if callable(each))
    return {name for name in methods if not name.startswith("__")}


def _assigned(statements: Sequence[ast.stmt], name: str) -> Iterator[ast.expr]:
    """The expressions that these statements assign to `name`."""
    for statement in statements:
        if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value:
            targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
            nodes = (node for target in targets for node in ast.walk(target))
            if any(isinstance(node, ast.Name) and node.id == name for node in nodes):
                yield statement.value


class SimulatorCode:
    """The user's code that can be reached from the main methods of an environment's classes."""

    def __init__(self, classes: Sequence[type]) -> None:
        self.terms: list[tuple[str, str]] = []  # (function or constant, number or operator in it)
        self.has_varying_global = False  # a global is random, or comes from the clock
        self._globals: dict[str, object] = {}  # class attributes count as globals
        self._loaded: list[str] = []
        self._stored: set[str] = set()
        self._gaps = 0  # the number of constants whose source could not be read in full
        self._owners: list[type | ModuleType] = []
        self._attributes = set(CALLED)
        self._seen: set[object] = set()
        self._parse = functools.cache(lambda file: ast.parse(Path(file).read_bytes()).body)
        for cls in classes:
            self._follow(cls)
        self._read_attributes()
        # Up to here, only code that `reset` and `step` can reach has been read.
        self.globals_read = dict(self._globals)
        self.attributes_read = set(self._attributes)
        self.attributes_assigned = set(self._stored)
        self._loaded.clear()
        self._attributes |= CONSTRUCTORS
        self._read_attributes()
        self.constructor_is_random = self._has_loaded(RANDOM_DRAW)
        self.constructor_varies_by_process = self._has_loaded(CLOCK_OR_PROCESS)
        # Terms are comparable only if one version of Python could read the same amount of source.
        self.dialect = f"{sys.implementation.cache_tag}, {self._gaps} gaps"

    def _has_loaded(self, names: re.Pattern[str], since: int = 0) -> bool:
        return bool(names.search(" ".join(self._loaded[since:])))

    def _read_attributes(self) -> None:
        """Bytecode does not say whose an attribute is, so every owner of the name is read."""
        count = None
        while count != len(self._seen):
            count = len(self._seen)
            named = [(x, sorted(self._attributes & vars(x).keys())) for x in self._owners]
            for owner, names in named:
                for name in names:
                    if isinstance(owner, ModuleType):
                        self._read_name(name, vars(owner))
                    else:
                        self._read_name(name, _namespace(owner), owner)

    def _follow(self, value: Any) -> bool:
        """Read a function, or note a class or a module. False for anything else."""
        value = inspect.unwrap(value.fget if isinstance(value, property) else value)  # type: ignore[arg-type]
        if isinstance(value, type):
            owners = [cls for cls in value.__mro__ if is_users_class(cls)]
            self._owners += [cls for cls in owners if cls not in self._owners]
            self._attributes |= _overridden(value) if owners else set()
        elif isinstance(value, ModuleType):
            if is_users_file(vars(value).get("__file__")) and value not in self._owners:
                self._owners.append(value)
        elif isinstance(value, FunctionType):
            if is_users_file(value.__code__.co_filename) and value not in self._seen:
                self._seen.add(value)
                defaults = (*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values())
                for constant in (*defaults, value.__code__):
                    self._read_constant(constant, value.__qualname__, value.__globals__)
        else:
            return False
        return True

    def _read_constant(self, value: Any, place: str, scope: Mapping[str, Any]) -> None:
        if isinstance(value, CodeType):
            self._read_code(value, place, scope)
        elif isinstance(value, tuple | frozenset):
            for each in value if isinstance(value, tuple) else sorted(value, key=repr):
                self._read_constant(each, place, scope)
        elif isinstance(value, int | float):
            self.terms.append((place, str(value).removesuffix(".0")))

    def _read_code(self, code: CodeType, place: str, scope: Mapping[str, Any]) -> None:
        for instruction in dis.get_instructions(code):
            operation, argument = instruction.opname, instruction.argval
            if operation in ("LOAD_ATTR", "LOAD_METHOD", "LOAD_GLOBAL", "LOAD_NAME"):
                self._loaded.append(argument)
            if operation in CONSTANTS:
                self._read_constant(argument, place, scope)
            elif operation in OPERATORS:
                self.terms.append((place, instruction.argrepr or "-"))
            elif operation in ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR"):
                self._attributes.add(argument)
            elif operation == "STORE_ATTR":
                self._stored.add(argument)
            elif operation in ("LOAD_GLOBAL", "LOAD_NAME") and argument in scope:
                self._read_name(argument, scope)
            elif operation == "LOAD_GLOBAL" and argument in OPERATOR_FUNCTIONS:
                self.terms.append((place, argument))
            elif operation == "LOAD_NAME" and not hasattr(builtins, argument):
                self._gaps += 1

    def _read_name(self, name: str, scope: Mapping[str, Any], cls: type | None = None) -> None:
        """Read a global, or an attribute of `cls`."""
        key = (id(cls or scope), name)
        if key in self._seen or UNREAD.search(name):
            return
        self._seen.add(key)
        value = (vars(cls) if cls else scope)[name]
        if (name.startswith("__") and not callable(value)) or self._follow(value):
            return
        self._follow(type(value))
        self._globals[name] = value
        # Its source is read, since its value may be the time of day, or a counter that has moved.
        try:
            statements = self._parse(scope.get("__file__") or "")
        except OSError, SyntaxError:  # a notebook, or code that came from another machine
            self._gaps += 1
            return
        if cls:
            classes = (each for each in statements if isinstance(each, ast.ClassDef))
            statements = [
                line for each in classes if each.name == cls.__name__ for line in each.body
            ]
        start = len(self._loaded)
        for expression in _assigned(statements, name):
            self._read_code(compile(ast.Expression(expression), "", "eval"), name, scope)
        if self._has_loaded(RANDOM_DRAW, start) or self._has_loaded(CLOCK_OR_PROCESS, start):
            self.has_varying_global = True
        for statement in statements:
            if isinstance(statement, ast.ImportFrom):
                self._follow_import(statement, name, scope)

    def _follow_import(
        self, statement: ast.ImportFrom, name: str, scope: Mapping[str, Any]
    ) -> None:
        for alias in statement.names:
            if (alias.asname or alias.name) in (name, "*"):
                relative = "." * statement.level + (statement.module or "")
                module = sys.modules.get(resolve_name(relative, scope.get("__package__")))
                self._gaps += module is None
                self._attributes.add(name if alias.name == "*" else alias.name)
                self._follow(module)
