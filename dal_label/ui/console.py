"""What the commands print. Results go to standard output, and all else to standard error."""

import sys
import threading

from tqdm import tqdm

from dal import printable
from dal_text.messages import Notice, to_standard_error


def say(line: str) -> None:
    print(printable(line), flush=True)


class Console:
    """A listener that prints. In a terminal, the line that names the work in hand counts the seconds."""

    def __init__(self, results: bool = True) -> None:
        """Without `results`, standard output is kept for the command's table or report."""
        self._results = results
        self._done = threading.Event()
        self._clock: threading.Thread | None = None

    def __call__(self, notice: Notice) -> None:
        self._done.set()
        if self._clock:
            self._clock.join()
        if notice.kind == "work" and notice.text:
            self._show_work(notice.text)
        elif notice.kind == "result" and self._results:
            say(notice.text)
        else:
            to_standard_error(notice)

    def _show_work(self, work: str) -> None:
        if not sys.stderr.isatty():
            to_standard_error(Notice("work", work + "…"))
            return
        bar = tqdm(desc=work, bar_format="{desc}… {elapsed}", leave=False)
        self._done.clear()
        self._clock = threading.Thread(target=self._tick, args=[bar], daemon=True)
        self._clock.start()

    def _tick(self, bar: tqdm) -> None:
        with bar:
            while not self._done.wait(0.5):
                bar.refresh()
