"""The executor that runs workers in Ray's actors, and all else that talks to a Ray cluster."""
