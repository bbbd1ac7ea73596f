"""The checks that every operation and every algebra must pass, built in or not."""

from algrad.checks.conformance.algebras import check_algebra
from algrad.checks.conformance.operations import check_operation

__all__ = ["check_algebra", "check_operation"]
