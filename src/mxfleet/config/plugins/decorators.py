"""The decorators and the message type that a plugin.py imports from `mxfleet`."""

import inspect
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar, overload

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Message:
    """The message that is passed to a rule's function."""

    sender: str  # A Matrix user ID, or `terminal`.
    text: str
    args: str = ""  # What follows the command or the prefix.
    groups: Mapping[str, str] = field(default_factory=dict)  # The regex's named groups.


@dataclass(frozen=True)
class DeclaredRule:
    """A function that is decorated with `@rule`."""

    function: Callable[..., Any]
    matchers: Mapping[str, object]
    help: str
    stop: bool


@dataclass(frozen=True)
class DeclaredTool:
    """A function that is decorated with `@tool`."""

    function: Callable[..., Any]
    read_only: bool


# Set while a plugin is being loaded. At other times, as in a plugin's own tests, nothing is saved.
declared: ContextVar[list[DeclaredRule | DeclaredTool]] = ContextVar("declared")


def rule(
    *, help: str = "", stop: bool = False, **matchers: object
) -> Callable[[Function], Function]:
    """Answer matching messages with the Markdown that the decorated function returns.

    The matchers are those of `when` in a config, with `not_` for `not`.
    """

    def declare(function: Function) -> Function:
        declared.get([]).append(DeclaredRule(_checked(function), matchers, help, stop))
        return function

    return declare


@overload
def tool(function: Function, /) -> Function: ...
@overload
def tool(*, read_only: bool = False) -> Callable[[Function], Function]: ...
def tool(function: Any = None, /, *, read_only: bool = False) -> Any:
    """Turn a function into a tool. It needs type annotations and a docstring.

    `read_only` promises that it changes nothing, so that it may run again after a crash.
    """

    def declare(function: Function) -> Function:
        declared.get([]).append(DeclaredTool(_checked(function), read_only))
        return function

    return declare if function is None else declare(function)


def _checked(function: Function) -> Function:
    generates = inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)
    if generates or not inspect.isfunction(function):
        raise TypeError("@rule and @tool need a function that returns its answer")
    return function
