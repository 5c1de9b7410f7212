"""Devices behind one interface, through OpenCL or CUDA."""
