"""What gets evaluated: the built-in trainables and users' own functions."""
