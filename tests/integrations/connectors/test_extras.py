import sys

import pytest

import ptc_notebook as ptc


@pytest.mark.parametrize(
    ("package", "name", "text", "extra"),
    [
        ("uritemplate", "api.json", '{"openapi": "3.1.0"}', "openapi"),
        ("yaml", "api.yaml", "openapi: 3.1.0", "openapi"),
        ("mcp", "mcp.json", '{"mcpServers": {}}', "mcp"),
        ("json5", "mcp.json", '{"mcpServers": {},}', "mcp"),
    ],
)
def test_a_missing_package_names_its_extra(package, name, text, extra, tmp_path, monkeypatch):
    for module in list(sys.modules):
        if module.startswith(
            tuple(f"ptc_notebook.integrations.connectors.{part}" for part in ("openapi.", "yaml", "mcp.t"))
        ):
            monkeypatch.delitem(sys.modules, module)
    monkeypatch.setitem(sys.modules, package, None)
    (tmp_path / name).write_text(text)
    with pytest.raises(ptc.ConfigError, match=rf'pip install "ptc-notebook\[{extra}\]"'):
        ptc.tools_from(tmp_path / name)
