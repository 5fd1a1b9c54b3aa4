"""What a run says as it goes."""

import time

START = time.monotonic()


def say(text: str) -> None:
    minutes, seconds = divmod(round(time.monotonic() - START), 60)
    print(f"[{minutes:2}:{seconds:02}] {text}", flush=True)
