"""Reads the files that users and other tuners write: YAML, tables and recorded results."""
