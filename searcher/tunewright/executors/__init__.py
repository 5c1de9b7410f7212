"""Runs a search's trials on workers, which are Ray actors or local threads."""
