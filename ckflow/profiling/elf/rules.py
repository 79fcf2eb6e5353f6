"""The one form that every kind of unwinding table is read into."""

from typing import Any, NamedTuple

#: A DWARF expression, as pyelftools parses it.
Expression = tuple[Any, ...]


class Rule(NamedTuple):
    """How to get the caller's registers at one address. Registers go by their DWARF numbers.

    The CFA is the stack pointer as it was before the call.
    """

    #: A register and an offset from it, or None if `cfa_expression` gives the CFA.
    cfa: tuple[int, int] | None
    #: The register that has the return address, once the rest is restored.
    return_register: int
    #: Each register that is on the stack, with its offset from the CFA.
    saved: tuple[tuple[int, int], ...] = ()
    #: Each register that is restored in another way, with the type and the argument of DWARF's rule for it.
    others: tuple[tuple[int, str, Any], ...] = ()
    cfa_expression: Expression = ()
    #: Whether it returns from a signal's handler, so to an interrupted instruction and not to the one after a call.
    is_signal: bool = False
    #: Whether it is wrong while the function is being entered or left.
    is_rough: bool = False


#: For the outermost function of a thread.
ROOT = Rule(None, -1)
#: For a function that moves to another stack. It asks for a register that no CPU has, so it is never followed.
CHANGES_STACK = Rule((-1, 0), -1)
