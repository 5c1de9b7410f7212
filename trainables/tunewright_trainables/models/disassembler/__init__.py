"""A recurrent network from machine code to assembly text."""
