"""Turns a recipe into launches on a device."""
