"""The tests that `pytest --algrad` collects."""

from __future__ import annotations

import inspect
import re
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

from algrad.algebra.trees import Tree
from algrad.checks.annotations import annotated_functions
from algrad.checks.dry_run import check
from algrad.checks.targets import instantiated
from algrad.errors import AlgradError

# Importing a file runs it, so only those that could hold a spec are imported.
_MENTIONS_SPECS = re.compile(rb"\b(Annotated|jaxtyping)\b")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.suffix == ".py" and _MENTIONS_SPECS.search(file_path.read_bytes()):
        return AnnotatedModule.from_parent(parent, path=file_path)
    return None


class AnnotatedModule(pytest.Module):
    def collect(self) -> Iterator[pytest.Item]:
        for name, f in annotated_functions(self.obj).items():
            yield DryRunItem.from_parent(self, name=f"{name}[algrad]", model=f)


class DryRunItem(pytest.Item):
    """It fails at an error, and is skipped where the dry run could not finish."""

    def __init__(self, *, model: Callable[..., Tree], **options: Any) -> None:
        super().__init__(**options)
        self.model = model

    def runtest(self) -> None:
        try:
            report = check(instantiated(self.model, self.name.removesuffix("[algrad]")))
        except AlgradError as error:
            raise pytest.fail.Exception(f"{error.reason}\n{error.advice}", False) from None
        for f in report.findings:
            if f.severity == "warning":
                warnings.warn_explicit(f.message, UserWarning, f.filename, f.lineno)
        if any(finding.severity == "error" for finding in report.findings):
            pytest.fail(str(report), pytrace=False)
        if not report.complete:
            pytest.skip("; ".join(str(f) for f in report.findings if f.severity == "note"))

    def reportinfo(self) -> tuple[Path, int, str]:
        source = inspect.unwrap(getattr(self.model, "forward", self.model))
        return self.path, source.__code__.co_firstlineno - 1, self.name
