"""Default settings against Stable-Baselines3's in equal time. `make suite` runs it, on Linux."""
