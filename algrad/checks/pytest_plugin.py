"""`pytest --algrad`: a dry run of each annotated function, as a test.

Pytest loads this module in every project, so it imports nothing until it is asked to.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("algrad").addoption(
        "--algrad", action="store_true", help="dry-run each function whose annotations hold specs"
    )


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("algrad"):
        config.pluginmanager.import_plugin("algrad.checks.pytest_items")
