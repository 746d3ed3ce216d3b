"""The front ends: the command line, with its sheets, and the terminal. Each drives a `Session`."""
