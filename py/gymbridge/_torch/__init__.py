"""Converts a PyTorch module to the network description of docs/formats.md.

`export` has PyTorch trace the module, and `lower` walks that trace. The tables of `elementwise`,
`indexing` and `layers` say what each operation means in terms of `algebra`. A tensor is an array
of addresses there, which `memory` turns into the nodes of a `graph`.
"""

from .convert import Network, convert
from .errors import Unsupported

__all__ = ["Network", "Unsupported", "convert"]
