"""Timed kernels as trainables."""
