"""Fused modules that were pickled by version 0.1 look for their guard here."""

from .fusing._guard import Guard

__all__ = ["Guard"]
