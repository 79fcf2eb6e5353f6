"""Holding a command's samples against its CPU time, which the kernel counts in another way."""

from collections.abc import Sequence
from dataclasses import dataclass

from ckflow.board.perf_access import how_to_allow
from ckflow.profiling.sample_file import Totals
from ckflow.schema.profile import NOT_SAMPLED

#: The share of the runs' CPU time by which the samples may miss it without a warning.
TOLERANCE = 0.1
#: The most CPU time that the start and end of a process explain. They are not sampled.
_PROCESS_MS = 2
#: The same for a thread, in periods. Each starts one afresh on each CPU that it runs on, and ends within those.
_THREAD_PERIODS = 2
#: Kernel time that has no callers is worth a warning from this share of the CPU time.
_MUCH_KERNEL = 0.05
MORE_MEMORY = "sudo sysctl kernel.perf_event_mlock_kb=4100"


@dataclass
class Account:
    """The CPU time of a round's runs, beside the time of their samples."""

    cpu_ms: float = 0
    sampled_ms: float = 0
    #: The part of `cpu_ms` that this user may not sample.
    hidden_kernel_ms: float = 0
    processes: int = 0
    #: The most CPU time that can have gone unsampled because threads ended.
    thread_ends_ms: float = 0
    lost: int = 0
    is_throttled: bool = False
    has_stacks: bool = True

    def add(self, totals: Totals, sampled_ms: float, processes: int) -> None:
        """Count one run."""
        self.cpu_ms += (totals.user_us + totals.system_us) / 1000
        self.sampled_ms += sampled_ms
        self.hidden_kernel_ms += 0 if totals.sees_kernel else totals.system_us / 1000
        self.processes += processes
        self.thread_ends_ms += _THREAD_PERIODS * totals.threads * totals.period_ns / 1e6
        self.lost += totals.lost
        self.is_throttled |= bool(totals.is_throttled)
        self.has_stacks &= bool(totals.has_stacks)

    @property
    def missing_ms(self) -> float:
        return self.cpu_ms - self.hidden_kernel_ms - self.sampled_ms

    @property
    def unsampled_ms(self) -> float:
        """The CPU time that has no samples, if that is more than the two ways of counting differ by."""
        return self.missing_ms if self.missing_ms > TOLERANCE * self.cpu_ms else 0

    @property
    def has_skipped(self) -> bool:
        """Whether the kernel skipped or dropped samples: more time lacks them than short tasks explain."""
        is_told = self.lost or self.is_throttled
        return self.unsampled_ms > (0 if is_told else _PROCESS_MS * self.processes + self.thread_ends_ms)

    @property
    def slowing(self) -> float:
        """What to multiply the period by, for a kernel that could not keep up."""
        return 1 + self.missing_ms / self.sampled_ms if self.has_skipped and self.sampled_ms else 1


def warnings_of(rounds: Sequence[Account], *, is_android: bool) -> list[str]:
    """What limits the samples of some rounds."""
    cpu_ms = sum(account.cpu_ms for account in rounds)
    hidden_ms = sum(account.hidden_kernel_ms for account in rounds)
    found = [gap] if (gap := _gap(rounds, cpu_ms)) else []
    if lost := sum(account.lost for account in rounds):
        found.append(
            f"lost samples: the kernel dropped {lost} records before the sampler could read them. "
            f"Stop other work on the target, or give the sampler more memory there: {MORE_MEMORY}"
        )
    if hidden_ms > _MUCH_KERNEL * cpu_ms:
        found.append(
            f"user only: this user may not sample the kernel, so its {hidden_ms / cpu_ms:.0%} of whole runs is an "
            f"estimate, and has no callers. {how_to_allow(is_android=is_android)}"
        )
    if not all(account.has_stacks for account in rounds):
        found.append(
            "no callers: this kernel does not give a sample's registers. "
            "They need Linux 3.7 on x86-64, 3.13 on 32-bit Arm and 3.16 on AArch64."
        )
    return found


def _gap(rounds: Sequence[Account], cpu_ms: float) -> str:
    if short := [account for account in rounds if account.unsampled_ms]:
        least = min(1 - account.missing_ms / account.cpu_ms for account in short)
        return (
            f"incomplete: in {len(short)} of {len(rounds)} rounds the samples held as little as {least:.0%} of the "
            f"CPU time. The rest is shown as {NOT_SAMPLED.name}, and may be that of any function. {_cause(short)}"
        )
    missing_ms = sum(account.missing_ms for account in rounds)
    if -missing_ms <= TOLERANCE * cpu_ms or not cpu_ms:
        return ""
    return (
        f"incomplete: the samples add up to {1 - missing_ms / cpu_ms:.0%} of the runs' CPU time, "
        "so the shares may be wrong. Have the command wait for all its children."
    )


def _cause(rounds: Sequence[Account]) -> str:
    """Why some rounds have time that was not sampled."""
    if any(account.lost for account in rounds):
        return "Samples were lost."
    if any(account.is_throttled for account in rounds):
        return "The kernel limited their rate. Raise it there: sudo sysctl kernel.perf_event_max_sample_rate=25000"
    if any(account.has_skipped for account in rounds):
        return (
            "The kernel's timer was late, as it is on a busy emulator and without CONFIG_HIGH_RES_TIMERS, "
            "or a program was set-user-ID, which is never sampled."
        )
    if sum(account.thread_ends_ms - _PROCESS_MS * account.processes for account in rounds) > 0:
        return "The end of a thread is not sampled, nor a short one at all, so give each thread 10 ms of work or more."
    return "The start and end of a process are not sampled, so give each process 20 ms of work or more."
