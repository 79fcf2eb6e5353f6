"""The results of benchmark suites, in the formats that `--results` names."""

from ckflow.formats.suites.base import SuiteFormat
from ckflow.formats.suites.cargo import CARGO
from ckflow.formats.suites.go import GO
from ckflow.formats.suites.google_benchmark import GOOGLE_BENCHMARK
from ckflow.formats.suites.own_json import OWN_JSON
from ckflow.formats.suites.pytest_benchmark import PYTEST_BENCHMARK

FORMATS: dict[str, SuiteFormat] = {
    "google-benchmark": GOOGLE_BENCHMARK,
    "pytest-benchmark": PYTEST_BENCHMARK,
    "go": GO,
    "cargo": CARGO,
    "json": OWN_JSON,
}
