"""Colours as "r,g,b", each a mid-tone that reads on white and on near-black.

JupyterLab's sanitiser strips style sheets and theme variables, so a view cannot know its theme. Text
inherits its colour, and every background is one of these made translucent.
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
}
"""A sign and a colour for each status. The status is always written out beside them."""


def colour(name: str, alpha: float = 1) -> str:
    return f"rgb({PALETTE[name]})" if alpha == 1 else f"rgba({PALETTE[name]},{alpha})"
