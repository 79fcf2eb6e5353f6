"""The tests that a plug-in must pass. Its author inherits from a class here in a test file, and runs pytest.

    class TestMyFormat(SuiteContract):
        name = "my-format"
        samples = [SuiteSample({"sort": {"time_s": [0.002]}}, log="sort 2 ms")]

A contract for another group inherits from `PluginContract`, and sets `group`.
"""

import pytest

pytest.register_assert_rewrite("ckflow.contracts.classes")

from ckflow.contracts.classes import (  # noqa: E402 - pytest explains a failed assert only in what is imported later
    PackagesContract,
    PluginContract,
    ProfilerContract,
    ProgramsContract,
    SuiteContract,
    SuiteSample,
    TransportContract,
)

__all__ = [
    "PackagesContract",
    "PluginContract",
    "ProfilerContract",
    "ProgramsContract",
    "SuiteContract",
    "SuiteSample",
    "TransportContract",
]
