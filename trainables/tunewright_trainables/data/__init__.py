"""The data that models learn from. Nothing here imports TensorFlow."""
