"""Computes the sections of the page; the template with a section's name shows it."""
