"""One step from a function's registers to its caller's, over a sample's copy of the stack."""

import operator
from collections.abc import Callable

from ckflow.profiling.elf.rules import Expression, Rule
from ckflow.profiling.machines import AARCH64, ARM, Cpu, Registers

_OPERATORS: dict[str, Callable[[int, int], int]] = {
    "plus": operator.add,
    "minus": operator.sub,
    "mul": operator.mul,
    "and": operator.and_,
    "or": operator.or_,
    "shl": lambda value, bits: value << bits % 64,
    "ge": operator.ge,
}


class PastTheCopy(LookupError):
    """The stack is deeper than the sample's copy of it."""


class Unwinder:
    """The registers of one sample, moved outwards call by call. A step raises LookupError if it lacks a value."""

    def __init__(self, cpu: Cpu, registers: Registers, stack_bytes: bytes) -> None:
        self._cpu = cpu
        self._registers = registers
        self._bytes = stack_bytes
        self._bottom = registers[cpu.stack_pointer]
        #: The next instruction of the present function.
        self.address = registers[cpu.program_counter]
        #: Whether it was interrupted there. Otherwise it is in a call, which ends just before.
        self.is_interrupted = True

    def follow_rule(self, rule: Rule) -> None:
        """Step by an unwinding table."""
        cpu, old = self._cpu, self._registers
        cfa = old[rule.cfa[0]] + rule.cfa[1] if rule.cfa else self._evaluate(rule.cfa_expression, [])
        if not self.is_interrupted and cfa <= old.get(cpu.stack_pointer, self._bottom):
            raise LookupError("A caller's frame must be above its callee's.")
        new = old | {cpu.stack_pointer: cfa}
        for register, offset in rule.saved:
            # Tables go on listing a register after it is popped. It then has its caller's value again.
            if cfa + offset >= self._bottom:
                new[register] = self._word_at(cfa + offset)
        for register, kind, argument in rule.others:
            if kind == "EXPRESSION":
                new[register] = self._word_at(self._evaluate(argument, [cfa]))
            elif kind == "VAL_EXPRESSION":
                new[register] = self._evaluate(argument, [cfa])
            elif kind == "VAL_OFFSET":
                new[register] = cfa + argument
            elif kind == "REGISTER" and argument in old:
                new[register] = old[argument]
            else:
                new.pop(register, None)
        self._return(new.pop(rule.return_register), new, rule.is_signal)

    def follow_frame_pointer(self) -> None:
        """Step by the chain of frames, each of which has the one before it and then the return address."""
        cpu, old = self._cpu, self._registers
        if cpu.frame_pointer is None:
            raise LookupError("There is no chain of frames.")
        frame = old[cpu.frame_pointer]
        lowest = old.get(cpu.stack_pointer, self._bottom)
        if frame % cpu.word_bytes or not lowest <= frame <= self._bottom + len(self._bytes) - 2 * cpu.word_bytes:
            raise LookupError("The register does not point to a frame.")
        previous = self._word_at(frame)
        new = {cpu.frame_pointer: previous if previous > frame else 0}
        if cpu.link is None:  # on AArch64 the pair may be anywhere in its frame, so the stack pointer is lost
            new[cpu.stack_pointer] = frame + 2 * cpu.word_bytes
        self._return(self._word_at(frame + cpu.word_bytes), new, is_interrupted=False)

    def _return(self, address: int, registers: Registers, is_interrupted: bool) -> None:
        if self._cpu is AARCH64:
            address &= (1 << 48) - 1  # pointer authentication signs the high bits
        elif self._cpu is ARM:
            address &= ~1  # the lowest bit marks Thumb code
        registers[self._cpu.program_counter] = address
        self._registers, self.address, self.is_interrupted = registers, address, is_interrupted

    def _word_at(self, address: int) -> int:
        start = address - self._bottom
        end = start + self._cpu.word_bytes
        if start < 0:
            raise LookupError("The address is below the stack.")
        if end > len(self._bytes):
            raise PastTheCopy
        return int.from_bytes(self._bytes[start:end], "little")

    def _evaluate(self, expression: Expression, values: list[int]) -> int:
        """The operations that compilers use for PLT stubs, signals and realigned stacks."""
        for step in expression:
            name = step.op_name.removeprefix("DW_OP_")
            if name.startswith("lit"):
                values.append(int(name[3:]))
            elif name.startswith("const"):
                values.append(step.args[0])
            elif name.startswith("breg"):
                register = step.args[0] if name == "bregx" else int(name[4:])
                values.append(self._registers[register] + step.args[-1])
            elif name == "deref":
                values.append(self._word_at(values.pop()))
            elif name == "plus_uconst":
                values[-1] += step.args[0]
            elif name == "drop":
                values.pop()
            else:
                right = values.pop()
                values[-1] = _OPERATORS[name](values[-1], right)
        return values[-1]
