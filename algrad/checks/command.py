"""The `algrad check` command."""

from __future__ import annotations

import argparse
import ast
import importlib.machinery
import importlib.util
import inspect
import json
import os
import sys
import traceback
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from algrad import __version__
from algrad.algebra.trees import Tree
from algrad.checks.annotations import annotated_functions, names_in_annotations
from algrad.checks.dry_run import check
from algrad.checks.rendering import summary
from algrad.checks.report import Report
from algrad.checks.targets import instantiated, model_in, with_settings
from algrad.errors import AlgradError, ArgumentError, encodable
from algrad.frontends.libraries import LIBRARIES, forward_of
from algrad.shapes.specs import parse_conditions

PASSED, FAILED, MISUSED, UNFINISHED = range(4)

_EXAMPLES = """examples:
  algrad check model.py:loss "d" "n d" n --size n=1000
  algrad check "model.py:Net(784, hidden=64)" "batch 784" --independent batch
  algrad check "model.py:Kalman(4, 2).update" 2 --set form=joseph
  algrad check model.py:attend "batch seq d" --library torch
  algrad check model.py                 every annotated function in the file

exit status: 0 if all is well, 1 for errors, 2 for misuse, 3 if a check could not finish"""


class _Unfinished(Exception):
    """The file did not import."""


class _FileTarget(NamedTuple):
    path: Path
    name: str  # empty for every annotated function


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parsed(sys.argv[1:] if argv is None else argv)
    try:
        with redirect_stdout(sys.stderr):  # whatever the model prints must not spoil the JSON
            results = _results(arguments)
    except AlgradError as error:
        _print_error(error)
        return MISUSED
    except _Unfinished as error:
        print(f"algrad check: {error}", file=sys.stderr)
        return UNFINISHED
    reports = [report for report in results if report is not None]
    _show(reports, arguments)
    if any(f.severity == "error" for report in reports for f in report.findings):
        return FAILED
    if len(reports) < len(results):
        return MISUSED
    return PASSED if all(report.complete for report in reports) else UNFINISHED


def _print_error(error: AlgradError, about: str = "algrad check") -> None:
    print(f"{about}: {error.reason}\n{error.advice}".rstrip(), file=sys.stderr)


def _parsed(argv: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("algrad", description="Check models without data.")
    parser.add_argument("--version", action="version", version=f"algrad {__version__}")
    parser.add_argument("command", choices=["check"])
    parser.add_argument("rest", nargs=argparse.REMAINDER, help="see algrad check --help")
    rest = parser.parse_args(argv).rest
    parser = argparse.ArgumentParser(
        "algrad check",
        description="Import a file and run its functions on shapes alone.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("target", metavar="FILE[:FUNCTION]", type=_target, help="or a class, a call or a method")
    add("specs", metavar="SPEC", nargs="*", default=[], help='such as "float32[n d]"')
    add("--out", metavar="SPEC", help="the result that is intended")
    add("--size", metavar="NAME=N", type=_binding, action="append", default=[], help="bind a name")
    add("--assume", metavar="CONDITION", action="append", default=[], help='such as "d %% 4 == 0"')
    add("--set", metavar="NAME=VALUE", type=_setting, action="append", default=[], help="a setting")
    add("--independent", metavar="NAME", help="a size along which examples must not mix")
    add("--library", choices=LIBRARIES, help="what the code is written in, if that does not show")
    add("--grad", action="store_true", help="add the backward pass")
    add("--json", action="store_true", help="print a list of reports as JSON")
    add("-v", "--verbose", action="store_true", help="print whole reports, with shapes and costs")
    return parser.parse_intermixed_args(rest)


def _target(text: str) -> _FileTarget:
    """The file is the longest part before a colon, since both it and the rest may hold others."""
    ends = [len(text), *(i for i in reversed(range(len(text))) if text[i] == ":")]
    for end in ends:
        if os.path.isfile(text[:end]):
            return _FileTarget(Path(text[:end]), text[end + 1 :])
    raise argparse.ArgumentTypeError(f"there is no file {text[: ends[:2][-1]]}")


def _setting(text: str) -> tuple[str, object]:
    name, equals, value = text.partition("=")
    if not (equals and name.isidentifier()):
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    try:
        return name, ast.literal_eval(value)
    except (ValueError, SyntaxError):
        return name, value


def _binding(text: str) -> tuple[str, int]:
    name, _, value = text.partition("=")
    try:
        return name.strip(), int(value)
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected NAME=INTEGER, not {text!r}") from None


def _results(arguments: argparse.Namespace) -> list[Report | None]:
    """A report on each function; None for one among many that was refused."""
    path, name = arguments.target
    if not name and (arguments.specs or arguments.out is not None):
        raise ArgumentError(f"specs are for one function: write {path}:FUNCTION")
    module, sizes = _imported(path), dict(arguments.size)
    if name:
        options = {"out": arguments.out, "assume": arguments.assume, "grad": arguments.grad}
        options["library"] = arguments.library
        f, specs = with_settings(model_in(module, name), arguments.specs, dict(arguments.set))
        return [check(f, *specs, sizes=sizes, independent=arguments.independent, **options)]
    functions = annotated_functions(module)
    if not functions:
        advice = f'Annotate as x: Annotated[np.ndarray, "n d"], or write {path}:FUNCTION SPEC...'
        raise ArgumentError(f"no function in {path} has a spec in its annotations", advice)
    return _check_each({n: instantiated(f, n) for n, f in functions.items()}, arguments)


def _check_each(
    functions: dict[str, Callable[..., Tree]], arguments: argparse.Namespace
) -> list[Report | None]:
    """Check each function, with the options that are about its own names and parameters."""
    sizes, assume, batch = dict(arguments.size), arguments.assume, arguments.independent
    takes = {title: inspect.signature(forward_of(f)).parameters for title, f in functions.items()}
    if unknown := set(dict(arguments.set)).difference(*takes.values()):
        raise ArgumentError(f"no annotated function has a parameter {min(unknown)}")
    needs = {text: {n for c in parse_conditions(text) for n in c.names} for text in assume}
    unused = set(sizes).union(*needs.values(), [batch] if batch else [])
    results: list[Report | None] = []
    for title, f in functions.items():
        try:
            f = with_settings(f, [], {k: x for k, x in arguments.set if k in takes[title]})[0]
            own = names_in_annotations(f)
            unused -= own
            bound = {name: value for name, value in sizes.items() if name in own}
            given = [text for text in assume if needs[text] <= own]
            options = {"grad": arguments.grad, "independent": batch if batch in own else None}
            results.append(
                check(f, sizes=bound, assume=given, library=arguments.library, **options)
            )
        except AlgradError as error:
            _print_error(error, f"algrad check: {title}")
            results.append(None)
    if unused and None not in results:
        raise ArgumentError(f"no annotation has a size named {min(unused)}")
    return results


def _imported(path: Path) -> ModuleType:
    """The file as a module that can import its neighbours, or its package's other modules."""
    path = path.absolute()
    root, parts = path.parent, [] if path.stem == "__init__" else [path.stem]
    while (root / "__init__.py").is_file():
        root, parts = root.parent, [root.name, *parts]
    sys.path.insert(0, str(root))
    try:
        if root != path.parent:
            return import_module(".".join(parts))
        name = f"{path.stem}_checked" if path.stem in sys.modules else path.stem
        loader = importlib.machinery.SourceFileLoader(name, str(path))
        spec = importlib.util.spec_from_file_location(name, path, loader=loader)
        assert spec is not None
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        loader.exec_module(module)
        return module
    except (Exception, SystemExit) as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)]
        lines = [*traceback.format_list(frames), *traceback.format_exception_only(error)]
        raise _Unfinished(f"{path.name} could not be imported\n{''.join(lines).rstrip()}") from None


def _show(reports: Sequence[Report], arguments: argparse.Namespace) -> None:
    if arguments.json:
        print(json.dumps([json.loads(report.to_json()) for report in reports], indent=2))
    elif arguments.verbose:
        from rich.console import Console

        for report in reports:
            Console().print(report, "")
    else:
        for report in reports:
            for finding in report.findings:
                print(
                    finding, *(encodable(f"    {detail}") for detail in finding.details), sep="\n"
                )
            print(summary(report))
