"""A recurrent language model of OpenCL source."""
