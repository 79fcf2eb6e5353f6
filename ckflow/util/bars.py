"""Drawing progress at a terminal, under what is printed there."""

import contextlib
import sys
from collections.abc import Sequence

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

_BAR_WIDTH = 16
#: However narrow the terminal, a title keeps this many characters.
_SHORTEST_TITLE = 12


class Bars:
    """Some lines that are drawn over and over, and leave nothing behind. A terminal that has gone is no error."""

    def __init__(self) -> None:
        self._console = Console(file=sys.stderr, force_terminal=True, highlight=False, soft_wrap=True)
        # What a hook prints must go above the bars, but not leave a file or pipe for the terminal.
        shares_screen = sys.stdout is not None and sys.stdout.isatty()
        self._live = Live(console=self._console, auto_refresh=False, transient=True, redirect_stdout=shares_screen)
        with contextlib.suppress(OSError):
            self._live.start()

    def draw(self, rows: Sequence[tuple[str, float, float | None, str]]) -> None:
        """A line for each row, which has a title, the amount done, any total, and the words that follow."""
        lines = [self._line(*row) for row in rows]
        with contextlib.suppress(OSError):
            self._live.update(Text("\n").join(lines), refresh=True)

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._live.stop()

    def _line(self, title: str, done: float, total: float | None, words: str) -> Text:
        """The time is at the end, so on a narrow screen the bar goes first, and then the end of the title."""
        width = self._console.width - 1
        line = Text(title.replace("\n", " "), style="cyan")
        line.truncate(max(width - len(words) - 2, _SHORTEST_TITLE), overflow="ellipsis")
        line = Text.assemble(line, "  ")
        if total and line.cell_len + _BAR_WIDTH + 2 + len(words) <= width:
            bar = Text()
            for segment in self._console.render(ProgressBar(total, done, _BAR_WIDTH)):
                bar.append(segment.text, segment.style)
            bar.truncate(_BAR_WIDTH, pad=True)
            line = Text.assemble(line, bar, "  ")
        line.append(words)
        line.truncate(width, overflow="ellipsis")
        return line
