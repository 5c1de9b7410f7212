"""The executor that runs workers in Ray's actors."""
