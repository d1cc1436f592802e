"""Give a model the pictures that its local program emitted."""

from __future__ import annotations

from collections.abc import Sequence

from ptc_notebook.record.items import content_with_images
from ptc_notebook.record.setup import Item
from ptc_notebook.record.text import count

# For any other type the API refuses the whole request.
_TAKEN = tuple(f"data:image/{kind};" for kind in ("png", "jpeg", "webp", "gif"))


def with_images(text: str, images: Sequence[str]) -> str | list[Item]:
    """Return the content of an output or a message, which is `text` alone if it has no picture."""
    sent = [url for url in images if url.startswith(_TAKEN)]
    if left_out := len(images) - len(sent):
        text += f"\n\n{count(left_out, 'image')} left out: you can be sent only PNG, JPEG, WebP and GIF."
    return content_with_images(text, sent) if sent else text
