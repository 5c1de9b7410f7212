"""A folder of OpenCL source as text to learn from. Nothing here imports TensorFlow."""
