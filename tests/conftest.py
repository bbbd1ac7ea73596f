import importlib.util

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=50,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

collect_ignore = ["support/torch_calls.py"]  # it imports PyTorch


def pytest_addoption(parser):
    parser.addoption("--require-torch", action="store_true", help="fail if PyTorch is missing")


def pytest_runtest_setup(item):
    if item.get_closest_marker("torch") and not importlib.util.find_spec("torch"):
        if item.config.getoption("--require-torch"):
            pytest.fail("PyTorch is not installed", pytrace=False)
        pytest.skip("needs PyTorch: run `make test-torch`")
