"""Checks a configuration's result on a device, then times it."""
