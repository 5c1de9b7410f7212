"""Tunes a built-in kernel when it is first used on a device for which the profiles file has nothing."""
