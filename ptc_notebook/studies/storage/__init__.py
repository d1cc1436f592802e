"""Keep trials and versions in memory, a folder or the store."""
