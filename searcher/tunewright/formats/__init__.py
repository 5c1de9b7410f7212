"""Reads the files that users and other tuners write: YAML, tables, recorded results and ISAAC's databases."""
