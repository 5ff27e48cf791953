"""Declares config keys.

A `Keys` class lists the keys of one mapping. Each key has a `Type`, and the docstring below it is
its description. Its default is the default of the field with the same name in the core value.
Validation, the JSON Schema and the reference page all read these declarations.

To add a key, add its field to the core value, declare it in `config/sections/`, and regenerate the
reference page with `python tests/config/test_schema.py`:

    port = Key(types.integer(most=65535))
    "The SSH port."
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

from mxfleet.config.parsing.fields import Field

T = TypeVar("T", covariant=True)
V = TypeVar("V")

FLATTEN = "*"  # As `Key.into`: the keys of this nested mapping are fields of the same core value.


def read_later(field: Field) -> Any:
    """The reader of a type that depends on other keys. The section's own function reads it."""


@dataclass(frozen=True)
class Type(Generic[T]):
    """A kind of value. Call it to read a field. A result of None means "use the default"."""

    name: str  # For the reference page, and for the error if a required key is missing.
    schema: Any  # JSON Schema. Any part may be a `Type`, a `Keys` class or a function giving one.
    read: Callable[[Field], T] = read_later
    show: Callable[[Any], Any] = lambda value: value  # Writes a default the way a config would.

    def __call__(self, field: Field) -> T:
        """Validate the field and return its value."""
        return self.read(field)

    def then(self, convert: Callable[[T], V]) -> "Type[V]":
        """The same type, with a conversion applied to what it reads."""
        return Type(self.name, self.schema, lambda field: convert(self(field)), self.show)

    @property
    def later(self) -> "Type[Any]":
        """The same type, but `Keys.read` leaves it for the section's own function to read."""
        return Type(self.name, self.schema)


def value_type(name: str, schema: Any) -> Callable[[Callable[[Field], V]], Type[V]]:
    """A decorator that makes a `Type` of a reader function."""
    return lambda read: Type(name, schema, read)


@dataclass(frozen=True)
class Key:
    """One config key."""

    type: Type[Any]
    into: str = ""  # The field of the core value, if its name differs from the key's.
    required: bool = False
    default: Any = None  # Only for a key whose core field does not hold its default.


class Keys:
    """The keys of one mapping. Write `not_` or `check_` for a key whose name is taken."""

    core_value: ClassVar[Any]
    declared: ClassVar[dict[str, Key]] = {}

    def __init_subclass__(cls, of: Any = None) -> None:
        """`of` is the core dataclass that gets the values and holds the defaults."""
        cls.core_value = of
        own = {name: key for name, key in vars(cls).items() if isinstance(key, Key)}
        cls.declared = own | cls.declared

    @classmethod
    def check(cls, field: Field) -> Field:
        """Report unknown keys, and return the field."""
        return field.keys(*(name.rstrip("_") for name in cls.declared))

    @classmethod
    def read(cls, field: Field) -> dict[str, Any]:
        """Validate the mapping, and return the keyword arguments for its core value."""
        cls.check(field)
        values: dict[str, Any] = {}
        for name, key in cls.declared.items():
            if key.type.read is read_later:
                continue
            child = field[name.rstrip("_")]
            value = key.type(child) if child or key.required else None
            if value is None and key.required:
                child.expected(key.type.name)
            value = key.default if value is None else value
            if key.into == FLATTEN:
                values.update(value or {})
            elif value is not None or key.required:
                values[key.into or name] = value
        return values

    @classmethod
    def build(cls, field: Field, **others: Any) -> Any:
        """Validate the mapping and make its core value. `others` are further fields of it."""
        return cls.core_value(**cls.read(field) | others)

    @classmethod
    def title(cls) -> str:
        """The name of this mapping in the JSON Schema and on the reference page."""
        return cls.__name__.removesuffix("Keys")

    @classmethod
    def type(cls, read: Callable[[Field], Any] = read_later) -> Type[Any]:
        """The type of a key that holds this mapping. It also works as a decorator of `read`."""
        return Type(f"[{cls.title()}](#{cls.title().lower()})", cls, read)
