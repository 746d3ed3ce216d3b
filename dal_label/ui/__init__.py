"""The front ends: the command line with its sheets, the terminal, and the page. Each drives a `Session`."""
