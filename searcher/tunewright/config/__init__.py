"""Reads and checks search files."""
