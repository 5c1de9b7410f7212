"""What gets evaluated: the built-in trainables and users' own functions."""

from tunewright_kernels._moved import Forwarder
from tunewright_trainables._moved import MOVED

Forwarder(__name__, MOVED).install()
