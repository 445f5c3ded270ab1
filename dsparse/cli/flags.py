"""Flags that several commands share."""

import dataclasses
import functools
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def flag_group(name: str, record: type, *flags: Decorator) -> Decorator:
    """Give a command these flags, and pass it their values as one dataclass called ``name``."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(command)
        def gathered(**values: Any) -> Any:
            own = {field.name: values.pop(field.name) for field in dataclasses.fields(record)}
            return command(**values, **{name: record(**own)})

        return functools.reduce(lambda inner, flag: flag(inner), reversed(flags), gathered)  # type: ignore[return-value,arg-type]

    return decorate


class Numbers(click.ParamType):
    """Whole numbers from 0, with commas between."""

    name = "numbers"

    def convert(self, value: Any, param: Any, ctx: Any) -> tuple[int, ...]:
        parts = [part.strip() for part in value.split(",")]
        if not all(part.isdecimal() for part in parts):
            self.fail(f"{value!r} is not a list of whole numbers, such as 0,1", param, ctx)
        return tuple(map(int, parts))


def writable_file(context: click.Context, flag: click.Parameter, path: Path | None) -> Path | None:
    """Refuse, before the work, an output that could not be written after it."""
    if path is not None and not os.access(path.parent, os.W_OK):
        raise click.BadParameter(f"{path.parent} is not a folder that can be written to")
    return path


def json_object(context: click.Context, flag: click.Parameter, text: str | None) -> Any:
    try:
        return None if text is None else dict(json.loads(text))
    except (ValueError, TypeError):
        raise click.BadParameter('it must be a JSON object, such as {"anon": true}') from None
