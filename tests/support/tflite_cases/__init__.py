"""A small model for each operator of LiteRT that kerf reads, and for each of its forms.

Each case is a function that returns a Graph. Those in STATEFUL have variables.
"""

from . import arithmetic, movement, nested, quantized, variables
from .making import CASES, STATEFUL

__all__ = ["CASES", "STATEFUL", "arithmetic", "movement", "nested", "quantized", "variables"]
