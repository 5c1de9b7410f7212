"""The methods of `Library`, by family."""
