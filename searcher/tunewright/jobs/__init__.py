"""Sends a search to a cluster's head, and brings its run back."""
