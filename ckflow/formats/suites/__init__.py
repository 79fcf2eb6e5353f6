"""The results of benchmark suites, in the formats that `--results` names."""

from ckflow.formats.suites.base import SuiteFormat
from ckflow.formats.suites.own_json import OWN_JSON

FORMATS: dict[str, SuiteFormat] = {"json": OWN_JSON}
