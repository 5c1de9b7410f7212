"""Turns a kernel that a script holds in memory into files, and a search of the `kernel` trainable."""

from tunewright.config.in_memory.description import KernelInMemory

__all__ = ["KernelInMemory"]
