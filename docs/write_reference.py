"""Write reference.md from the docstrings of the public names."""

import inspect
import re
import textwrap
from pathlib import Path

import dsparse as ds

PAGE = Path(__file__).with_name("reference.md")


def _signature(function, method):
    parameters = [
        p.replace(annotation=p.empty) for p in inspect.signature(function).parameters.values()
    ]
    return str(inspect.Signature(parameters[method:]))


def _text(thing):
    paragraphs = textwrap.dedent(inspect.getdoc(thing) or "").replace("``", "`").split("\n\n")
    return "\n\n".join(f"```pycon\n{p}\n```" if p.startswith(">>>") else p for p in paragraphs)


def _entry(name, thing, method=False):
    call = _signature(thing, method) if inspect.isfunction(thing) else ""
    return f"### `{name}{call}`\n\n{_text(thing)}".rstrip()


def _members(prefix, owner, functions=()):
    """A class's own members. Methods that are also functions are only named."""
    members = {name: getattr(owner, name) for name in dir(owner) if not name.startswith("_")}
    ours = {
        name: x
        for name, x in members.items()
        if getattr(getattr(x, "fget", x), "__module__", "").startswith("dsparse")
    }
    shared = [name for name, x in ours.items() if any(x is function for function in functions)]
    entries = [
        _entry(f"{prefix}.{name}", x, method=True) for name, x in ours.items() if name not in shared
    ]
    listed = textwrap.fill(
        f"These functions are methods too: {', '.join(f'`{n}`' for n in shared)}.", 100
    )
    return [listed] * bool(shared) + entries


def page():
    public = {name: getattr(ds, name) for name in ds.__all__}
    functions = {name: x for name, x in public.items() if inspect.isfunction(x)}
    # NumPy's one-argument functions share one description.
    unary = [
        name
        for name, x in functions.items()
        if re.match(r"NumPy's ``\w+`` of each stored value. The", x.__doc__)
    ]
    parts = [
        "# API reference",
        "Written from the docstrings by `docs/write_reference.py`. The examples run in the tests.",
        "## Classes",
        *[_entry(f"ds.{name}", x) for name, x in public.items() if inspect.isclass(x)],
        "## Functions",
        f"### {', '.join(f'`ds.{name}`' for name in unary)}",
        "NumPy's function of that name, on each stored value. The pattern is shared.",
        *[_entry(f"ds.{name}", x) for name, x in functions.items() if name not in unary],
        "## Attributes and methods of an array",
        "Dask's `compute`, `persist` and `visualize`, and Python's operators, work as usual.",
        *_members("A", ds.CSRArray, list(functions.values())),
        *_members("A.groupby(labels)", ds.GroupBy),
    ]
    for module in ("linalg", "grad"):
        parts += [f"## `ds.{module}`"]
        parts += [
            _entry(f"ds.{module}.{n}", getattr(public[module], n)) for n in public[module].__all__
        ]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
