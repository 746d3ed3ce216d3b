"""Label your own texts: see `python label.py --help`. The application is the package dal_label."""

import sys

from dal_label.ui.arguments import main

if __name__ == "__main__":
    sys.exit(main())
