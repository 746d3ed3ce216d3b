"""Label your own texts: see `python label.py --help`. The application is the package dal_label."""

import sys

from dal_label.answers import Log
from dal_label.command import main

__all__ = ["Log", "main"]

if __name__ == "__main__":
    sys.exit(main())
