"""Executing plans directly, for tests of kernels."""

import msgspec

from ckflow.measure.trial import Trial
from tests.support import ROOT

#: Enough of a description to make the bundled programs choose each form of their kernels.
FORMS = {
    "avx512": {"type": "cpu", "float_vector_width": 16},
    "neon": {"type": "cpu", "float_vector_width": 4},
    "mali": {"type": "gpu", "vendor": "ARM", "name": "Mali-G71", "max_work_group_size": 256},
    "nvidia": {"type": "gpu", "vendor": "NVIDIA", "name": "H100", "max_work_group_size": 1024},
}


class PlanRunner:
    def __init__(self, machine, offer):
        self.machine, self.offer, self.device = machine, offer, offer.device
        self.log = ""

    def posing_as(self, form):
        return msgspec.structs.replace(self.device, **FORMS[form])

    def execute(self, plan):
        def run_job(job):
            (run,) = self.machine.stopwatch.run(job)
            self.log = run.log
            print(run.log)
            return run

        trial = Trial({}, {}, self.offer, print, locked=self.machine, folder="", timeout_s=600, run_job=run_job)
        outcome = trial.execute(plan)
        if self.device.type == "simulator":
            assert self.log == "", "Oclgrind found a fault"
        return outcome


def with_tensor_stand_in(runner, monkeypatch, local_memory_bytes=32_768):
    """A desktop GPU with tensor cores, whose instructions are replaced by plain OpenCL C."""
    monkeypatch.setattr("ckflow.nn.kernels.product.PTX", ROOT / "tests/helpers/ptx_stand_in.cl")
    return msgspec.structs.replace(runner.posing_as("nvidia"), tensor_cores=True, local_memory_bytes=local_memory_bytes)


def with_wgmma_stand_in(runner, monkeypatch, local_memory_bytes):
    """The same for a Hopper GPU, whose work-groups get this much local memory."""
    monkeypatch.setattr("ckflow.nn.kernels.product.WGMMA_PTX", ROOT / "tests/helpers/wgmma_stand_in.cl")
    monkeypatch.setattr("ckflow.schema.device.Device.WGMMA_LOCAL_BYTES", local_memory_bytes)
    monkeypatch.setenv("OCLGRIND_LOCAL_MEM_SIZE", str(local_memory_bytes))
    return msgspec.structs.replace(with_tensor_stand_in(runner, monkeypatch), wgmma=True)
