"""The program that traces a run's PyTorch modules. internal/traced has the Go side.

The command embeds it, so it imports only from `_torch` and `_worker`.
"""
