"""Tunes a kernel over many shapes, and trains the selector that picks a profile for each."""
