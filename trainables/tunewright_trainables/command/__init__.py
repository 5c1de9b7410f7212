"""A script in any language as a trainable."""
