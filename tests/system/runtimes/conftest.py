import pickle
from types import SimpleNamespace

import pytest

from ckflow.measure.locked_target import open_resolver
from ckflow.schema.requirement import Requirement
from ckflow.schema.target import Target
from ckflow.util.errors import CkflowError
from tests.helpers import debian
from tests.support import missing

PROGRAM = """
deps:
  {runtime}: {{tags: [{tags}]}}
choices:
  request: {{default: ""}}
hooks: hooks.py
metrics:
  latency_ms: {{unit: ms, better: lower}}
"""

HOOKS = """
import pickle
from pathlib import Path

from ckflow.nn.formats.reading import read_model
from ckflow.nn.runtimes.base import Options
from ckflow.nn.runtimes.base import RUNTIMES

# The harness opens its inputs once the model is loaded, so a pipe in their place holds it there.
COUNT_THREADS = 'rm "$7"; mkfifo "$7"; "$@" >/dev/null 2>&1 & exec 3>"$7"; ls /proc/$!/task | wc -l; kill $!'


def prepare(trial):
    asked = pickle.loads(Path(trial.choices["request"]).read_bytes())
    model = read_model(asked.model, asked.batch_size, asked.dims)
    session = RUNTIMES.get(asked.runtime).open(trial, model, Options(asked.threads, asked.backend))
    found = {"outputs": session.infer(asked.inputs), "profile": session.profile(asked.inputs[0])}
    found["idle_energy_j"] = session.idle_energy_j()
    found["left"] = trial.call(["find", ".", "-name", asked.runtime + "-*"], observe=False).log.split()
    if asked.count_threads:
        session.prepare(asked.inputs[0])
        found["threads"] = int(trial.call(["sh", "-c", COUNT_THREADS, "sh", *trial.command], observe=False).log)
    trial.state = session, found
    return session.prepare(asked.inputs[0])


def check(trial, output):
    session, found = trial.state
    found.update(timed=session.read(output), precision=session.precision, warnings=session.warnings)
    Path(trial.choices["request"] + ".found").write_bytes(pickle.dumps(found))
    return {"latency_ms": found["timed"].latencies_ms}
"""


@pytest.fixture
def use_session(workspace, program, points, tmp_path):
    """Calls each method of a runtime's session from a program's hooks. Gives what they returned, and the point."""

    def use(runtime, model, inputs, *, code=0, target="local", **options):
        tags = ("opencl",) if runtime == "opencl" else ("runtime", runtime)
        with open_resolver(workspace, Target()) as resolver:
            if runtime == "armnn":
                resolver.detect(resolver.packages["armnn"], [str(debian.armnn())])
            try:
                resolver.resolve(Requirement(tags))
            except CkflowError:
                missing(runtime)
        program(PROGRAM.format(runtime=runtime, tags=", ".join(tags)), hooks_py=HOOKS)
        defaults = {"batch_size": 1, "dims": "", "threads": 1, "backend": "", "count_threads": False}
        request = tmp_path / "request"
        request.write_bytes(
            pickle.dumps(SimpleNamespace(runtime=runtime, model=model, inputs=inputs, **defaults | options))
        )
        (point,) = points(f"p -t {target} -s", f"request={request}", code=code)
        found = {} if code else pickle.loads(request.with_suffix(".found").read_bytes())
        return SimpleNamespace(point=point, **found)

    return use
