"""The public names and the operations, read from the package's `__init__.pyi` without importing any."""

import ast
import os
from functools import cache

_STUB = os.path.join(os.path.dirname(os.path.dirname(__file__)), "__init__.pyi")


@cache
def public_names() -> dict[str, str]:
    """Map each public name to its module."""
    with open(_STUB, "rb") as file:
        imports = [node for node in ast.parse(file.read()).body if isinstance(node, ast.ImportFrom)]
    return {alias.name: str(node.module) for node in imports for alias in node.names}


def operations() -> dict[str, str]:
    """Map each operation's name, which is also that of its folder and command, to its package."""
    folders = (
        module.removesuffix(".function") for module in public_names().values() if module.endswith(".function")
    )
    return {folder.rpartition(".")[2]: folder for folder in folders}
