"""The palette holds mid-tones, as "r,g,b", that suit both white and near-black.

JupyterLab's sanitiser strips style sheets and theme variables, so a view cannot know its theme. Every
background is one of these made translucent, and coloured text is mixed with the text round it.
"""

PALETTE = {
    "grey": "128,128,128",
    "green": "40,145,95",
    "amber": "196,112,20",
    "red": "218,68,62",
    "blue": "48,128,220",
    "teal": "28,148,140",
    "purple": "158,90,214",
    "pink": "204,82,150",
    "olive": "130,135,30",
}

TOOL_COLOURS = ("amber", "blue", "teal", "purple", "pink", "olive")
"""Red and green are kept for statuses."""

STATUSES = {
    "completed": ("✓", "green"),
    "ok": ("✓", "green"),
    "running": ("●", "blue"),
    "queued": ("○", "grey"),
    "paused": ("‖", "amber"),
    "pending": ("‖", "amber"),
    "interrupted": ("■", "amber"),
    "unknown": ("?", "amber"),
    "failed": ("✕", "red"),
    "incomplete": ("✕", "red"),
    "error": ("✕", "red"),
    "rejected": ("✕", "red"),
    "approved": ("✓", "green"),
    "approved, failed": ("✕", "red"),
    "approved, cut off": ("?", "amber"),
    "approved, not started": ("○", "grey"),
    "completed, but a write went wrong": ("⚠", "red"),
    "not started": ("○", "grey"),
    "error value": ("⚠", "amber"),
}
"""Each status has a sign and a colour. The status is always written out beside them."""


def colour(name: str, alpha: float = 1) -> str:
    """Return the CSS colour of a background, a border or a bar."""
    return f"rgb({PALETTE[name]})" if alpha == 1 else f"rgba({PALETTE[name]},{alpha})"


def ink(name: str) -> str:
    """Return the CSS colour of text, which is darker in a light theme and lighter in a dark one.

    No fixed colour has a contrast of 4.5 on both. The sanitiser drops this one, and plain text is left.
    """
    return f"color-mix(in srgb,currentColor 33%,{colour(name)})"
