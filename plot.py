"""Turn run folders and benchmark results into figures and tables: see `python plot.py --help`."""

import sys

from dal_plot.command import main, parser  # noqa: F401
from dal_plot.curves_csv import read_table  # noqa: F401
from dal_plot.panels import STRATEGY, Method  # noqa: F401
from dal_plot.points import RANDOM, Point, title  # noqa: F401

CEAL = Method.of("bald", loop="ceal")

if __name__ == "__main__":
    sys.exit(main())
