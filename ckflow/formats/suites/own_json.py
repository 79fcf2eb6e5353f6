"""ckflow's own format for suites: a JSON list of objects, each with a `name` and numbers."""

import json

from ckflow.formats.suites.base import TIME, SuiteFormat, SuiteResult


def _parse(result: bytes, log: str) -> list[SuiteResult]:
    results = []
    for row in json.loads(result or log):
        values = {key: [value] for key, value in row.items() if key != "name"}
        results.append(SuiteResult(row["name"], values, {"time_s": TIME}))
    return results


OWN_JSON = SuiteFormat(_parse, 'Write a list such as [{"name": "sort", "time_s": 0.1}] to $CKFLOW_RESULT.')
