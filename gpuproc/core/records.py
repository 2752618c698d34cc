"""A cheap dataclass, for the classes that every command defines when it starts."""

from dataclasses import dataclass, field
from typing import TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(eq_default=False, field_specifiers=(field,))
def record(cls: type[T]) -> type[T]:
    """A dataclass with slots and only an `__init__`.

    Python compiles each generated method at import. A frozen dataclass has six, and takes about 1.5 ms.
    """
    cls.__doc__ = cls.__doc__ or cls.__name__  # Or one would be made from its signature, which is slow.
    return dataclass(slots=True, eq=False, repr=False, match_args=False)(cls)
