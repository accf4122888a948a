"""Makes Ctrl-C and a scheduler's SIGTERM stop any command in one way."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Stopped(BaseException):
    """A signal ended the command."""

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.status = 128 + number


@contextmanager
def stopping_on_signals() -> Iterator[None]:
    """Both signals unwind as `KeyboardInterrupt`, on which Lightning and joblib end their workers.

    Left alone, Lightning exits with 0 on SIGTERM and with 1 on Ctrl-C. A second signal kills.
    """
    received: list[int] = []
    usual = (signal.SIG_DFL, signal.default_int_handler)
    before = {
        number: handler
        for number in _SIGNALS
        if threading.current_thread() is threading.main_thread()
        and (handler := signal.getsignal(number)) in usual
    }

    def stop(number: int, _: object) -> None:
        received.append(number)
        for own in before:
            signal.signal(own, signal.SIG_DFL)
        raise KeyboardInterrupt

    for number in before:
        signal.signal(number, stop)
    try:
        yield
    except BaseException as error:
        if received or isinstance(error, KeyboardInterrupt):
            raise Stopped(received[0] if received else signal.SIGINT) from None
        raise
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if received else handler)
