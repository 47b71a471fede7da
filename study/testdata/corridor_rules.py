"""What corridor.py imports."""

LENGTH = 5
