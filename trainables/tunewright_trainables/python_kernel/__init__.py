"""The `python_kernel` trainable: a kernel that a Python function launches, checked and timed."""
