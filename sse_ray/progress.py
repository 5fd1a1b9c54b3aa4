"""What a run says as it goes. It is all plain lines, since a submitted job's output is not a terminal."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

QUIET_S = 10
_began = _spoke_at = monotonic()
_activity_began = _began
_activity: str | Callable[[], str] = ""


def say(text: str) -> None:
    show(f"[{_clock(monotonic() - _began):>5}] {text}\n")


def show(text: str) -> None:
    global _spoke_at
    _spoke_at = monotonic()
    sys.stdout.write(text)
    sys.stdout.flush()


def now_doing(activity: str | Callable[[], str]) -> None:
    """What the heartbeat says, should this take long."""
    global _activity, _activity_began
    _activity, _activity_began = activity, monotonic()


@contextmanager
def heartbeat(activity: str, quiet_s: float = QUIET_S) -> Iterator[None]:
    """Start the clock, and say what is going on whenever nothing has been said for `quiet_s`."""
    global _began, _spoke_at
    _began = _spoke_at = monotonic()
    now_doing(activity)

    def beat() -> None:
        while not ended.wait(_spoke_at + quiet_s - monotonic()):
            if monotonic() - _spoke_at >= quiet_s:
                doing = _activity() if callable(_activity) else _activity
                show(f"        ... {doing} ({_clock(monotonic() - _activity_began)} so far)\n")

    ended, thread = threading.Event(), threading.Thread(target=beat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


class Countdown:
    """The time that a stage has left, at its pace since this start."""

    def __init__(self, remaining: int) -> None:
        self._remaining, self._done, self._began = remaining, 0, monotonic()

    def advance(self, count: int = 1) -> str:
        """Return the end of a line of progress."""
        self._done, self._remaining = self._done + count, self._remaining - count
        if self._done <= 0 or self._remaining <= 0:
            return ""
        return f"  ({_clock((monotonic() - self._began) / self._done * self._remaining)} left)"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _clock(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}" if minutes >= 60 else f"{minutes}:{seconds:02}"
