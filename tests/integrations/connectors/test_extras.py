import sys

import pytest

import ptc_notebook as ptc
from tests.support.errors import refused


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
    connectors = "ptc_notebook.integrations.connectors"
    for module in list(sys.modules):
        if module.startswith((f"{connectors}.openapi.", f"{connectors}.mcp.t", "ptc_notebook.store.yaml")):
            monkeypatch.delitem(sys.modules, module)
    monkeypatch.setitem(sys.modules, package, None)
    (tmp_path / name).write_text(text)
    with refused("missing-extra", f'pip install "ptc-notebook[{extra}]"'):
        ptc.tools_from(tmp_path / name)
