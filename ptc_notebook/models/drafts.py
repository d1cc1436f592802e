"""Sort the pieces of a streamed reply into the answer and the program, for live views."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Literal

import pydantic_core

from ptc_notebook.models.fences import first_block
from ptc_notebook.models.thinking import TAGS, split_thinking
from ptc_notebook.record.items import PROGRAM_TOOL, is_reply, reply_text
from ptc_notebook.record.setup import Item
from ptc_notebook.record.text import valid_unicode

Part = Literal["answer", "program"]
_STARTS_OF_TAGS = tuple({tag[:length] for tag in TAGS for length in range(1, len(tag))})
_IN_TEXT = -1
# A draft is read from its start each time, so a long one waits until it has grown by this share.
_GROWTH = 1 / 128


class Drafts:
    """The drafts of one request, which grow as its reply arrives.

    Args:
        show: It gets each new piece of a part, and whether that piece replaces all that the part held.
        fenced: Whether a `js` block in the text is a program.
    """

    def __init__(
        self, show: Callable[[Part, str, bool], None] = lambda *piece: None, *, fenced: bool = False
    ) -> None:
        self.fenced = fenced
        self.written = ""
        """The reply's text so far, with its thinking."""
        self.started = False
        """Whether any text or call has come. After that, a request is not repeated."""
        self.on_progress: Callable[[], None] | None = None
        self._show = show
        self._arguments: dict[int, str] = defaultdict(str)
        self._length_read: dict[int, int] = defaultdict(int)
        self._shown: dict[tuple[Part, int], str] = {}

    def progress(self) -> None:
        """Note that the reply is still arriving, though there may be nothing to show."""
        if self.on_progress is not None:
            self.on_progress()

    def text(self, piece: str) -> None:
        """Take a piece of the reply's text."""
        self.progress()
        self.written += piece
        self.started |= bool(piece)
        if not self._has_grown(_IN_TEXT, self.written):
            return
        _, reply = split_thinking(self.written, fenced=self.fenced, partial=True)
        if reply.endswith(_STARTS_OF_TAGS):
            reply = reply[: reply.rfind("<")]
        self._sort(reply if reply.strip() else "", partial=True)

    def arguments(self, position: int, name: str | None, piece: str) -> None:
        """Take a piece of the JSON arguments of the call at `position`."""
        self.started = True
        if name != PROGRAM_TOOL:
            return
        self._arguments[position] += piece
        if self._has_grown(position, self._arguments[position]):
            self._read_arguments(position)

    def _has_grown(self, position: int, text: str) -> bool:
        if grown := len(text) > self._length_read[position] * (1 + _GROWTH):
            self._length_read[position] = len(text)
        return grown

    def _read_arguments(self, position: int) -> None:
        with contextlib.suppress(ValueError, LookupError, TypeError):  # No code has come yet.
            so_far = pydantic_core.from_json(self._arguments[position], allow_partial="trailing-strings")
            self.program(position, so_far["code"])

    def program(self, position: int, code: str) -> None:
        """Take all that has come of the program at `position`."""
        self.started = True
        if isinstance(code, str):
            self._reveal("program", code, position)

    def finish(self, items: Sequence[Item]) -> None:
        """Show whatever was not streamed."""
        for position in self._arguments:
            self._read_arguments(position)
        streamed_program = any(part == "program" for part, _ in self._shown)
        for position, item in enumerate(() if streamed_program else items):
            if item.get("type") == "program":
                self.program(position, item.get("code") or "")
            elif isinstance(item.get("arguments"), str):
                self.arguments(position, item.get("name"), item["arguments"])
        if self.written:
            self._sort(split_thinking(self.written, fenced=self.fenced)[1], partial=False)
        elif any(map(is_reply, items)):
            self._sort(reply_text(items), partial=False)

    def _sort(self, reply: str, *, partial: bool) -> None:
        code = ""
        if self.fenced and (block := first_block(reply)):
            reply, code = reply[: block.start], block.code.rstrip("`").rstrip()
        elif self.fenced and partial and (unsure := reply.find("`", reply.rfind("\n") + 1)) >= 0:
            reply = reply[:unsure]  # A line with backticks may yet turn out to open a block.
        self._reveal("answer", reply, _IN_TEXT)
        self._reveal("program", code, _IN_TEXT)

    def _reveal(self, part: Part, whole: str, position: int) -> None:
        shown = self._shown.get((part, position), "")
        if whole == shown:
            return
        self._shown[part, position] = whole
        # What was shown is taken back when a closing tag reveals that it was thinking.
        grew = whole.startswith(shown)
        self._show(part, valid_unicode(whole[len(shown) :] if grew else whole), not grew)
