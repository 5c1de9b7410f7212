"""Tuning over many shapes, and the selector that is trained from it."""
