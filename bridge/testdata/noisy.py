"""An env that prints in every way, and reads its input."""

import ctypes
import os
import sys

from zoo import Walk

print("python at import")
os.write(1, b"descriptor at import\n")


class Noisy(Walk):
    def step(self, action):
        print("python in step \udc80 é")
        print("original in step", file=sys.__stdout__)
        ctypes.CDLL(None).puts(b"C in step")
        os.write(2, b"\xff" * 100_000 + b"flood in step\n")
        os.system("echo child in step; cat")
        assert sys.stdin.read() == ""
        return super().step(action)
