"""The results of benchmark suites, in the formats that `--results` names."""

from ckflow.formats.suites.base import SuiteFormat
from ckflow.formats.suites.google_benchmark import GOOGLE_BENCHMARK
from ckflow.formats.suites.own_json import OWN_JSON

FORMATS: dict[str, SuiteFormat] = {"google-benchmark": GOOGLE_BENCHMARK, "json": OWN_JSON}
