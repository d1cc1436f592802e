"""Judge one version against another."""
