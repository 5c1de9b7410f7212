"""Writes profiles as a C header, with which a program chooses and launches kernels without Python."""
