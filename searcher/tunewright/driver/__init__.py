"""Starts, resumes and carries out a run: the work of the one process that owns its folder."""
