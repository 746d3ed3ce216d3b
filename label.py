"""Label your own texts: see `python label.py --help`. The application is the package dal_label."""

import sys

from dal import Parser, UserError, printable
from dal_label.messages import SHOWN, shortened
from dal_label.predictions import CHUNK, chunks
from dal_label.store.answers import FORMAT, Answers, Job, Log, checksum, text_id
from dal_label.store.settings import from_file as read_settings
from dal_label.ui.arguments import main
from dal_label.ui.menu import KEYS
from dal_runs.tables import as_text

__all__ = ["Answers", "Job", "Log", "Parser", "UserError", "main"]
__all__ += ["as_text", "checksum", "chunks", "printable", "read_settings", "shortened", "text_id"]
__all__ += ["CHUNK", "FORMAT", "KEYS", "SHOWN"]

if __name__ == "__main__":
    sys.exit(main())
