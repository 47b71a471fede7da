"""The clock of a run."""

import os
import time


class Clock:
    """Counts from its creation."""

    def __init__(self) -> None:
        self.start, self.cpu_start = time.monotonic(), sum(os.times()[:4])

    def seconds(self) -> float:
        return time.monotonic() - self.start

    def read(self) -> tuple[float, float]:
        """Wall-clock seconds, and the CPU seconds of this process and its finished children."""
        return round(self.seconds(), 1), round(sum(os.times()[:4]) - self.cpu_start, 1)
