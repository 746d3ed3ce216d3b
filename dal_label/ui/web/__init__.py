"""Labelling in the browser: a server on this computer, and the page in `static/` that it serves."""
