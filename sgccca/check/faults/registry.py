"""The list of faults. Each is a function that yields the corrections which it could need."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

from sgccca.calibrate.views import View
from sgccca.check.evidence import Correction, Evidence

# A tuple is the corrections of several cameras, which stand or fall together.
Proposer = Callable[[View, Evidence], Iterable[Correction | tuple[Correction, ...]]]
Function = TypeVar("Function", bound=Proposer)


class Fault(NamedTuple):
    propose: Proposer
    factor: float
    relative: bool


FAULTS: list[Fault] = []
GROSS = 4.0  # the factor of a fault that leaves hardly any agreement


def fault(factor: float = GROSS, relative: bool = False) -> Callable[[Function], Function]:
    """Add a function to the faults that are tried, in no order.

    Args:
        factor: By which a correction must multiply the camera's agreement. A camera that agrees
            too well for that is not tried. Use 0 for one that yields only `certain` corrections.
        relative: Whether the fault exists only against other cameras, as a lag does. Of two
            cameras the first is then taken to be right. Any other fault is also tried in all
            cameras at once, as one mistake that was made for them all.
    """

    def register(function: Function) -> Function:
        FAULTS.append(Fault(function, factor, relative))
        return function

    return register
