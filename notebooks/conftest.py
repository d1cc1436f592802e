def pytest_collectstart(collector):
    """Has nbval compare the text of each view, and not its HTML, which holds times."""
    if hasattr(collector, "skip_compare"):
        collector.skip_compare += ("text/html",)
        # nbval keeps no history, so under it every cell has the number 0.
        collector.sanitize_patterns[r"Cell In\[\d+\]"] = "Cell"
