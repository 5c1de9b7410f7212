"""Checks the profiles in a file against their kernel as it is now."""
