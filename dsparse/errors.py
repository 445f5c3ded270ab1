"""The errors that dsparse adds to Python's own."""

import importlib
from types import ModuleType


class FormatError(ValueError):
    """A sparse structure or a file is broken."""


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"this needs {module}, which comes with dsparse's '{extra}' extra: "
            f'in a clone, run pip install ".[{extra}]"'
        ) from error
