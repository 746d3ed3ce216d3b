"""Turn run folders and benchmark results into figures and tables: see `python plot.py --help`."""

import sys

from dal_plot.command import main

if __name__ == "__main__":
    sys.exit(main())
