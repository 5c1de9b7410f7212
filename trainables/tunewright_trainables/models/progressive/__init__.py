"""A dense network or autoencoder that is trained through a list of precisions."""
