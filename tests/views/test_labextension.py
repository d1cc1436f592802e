import hashlib
import json
from pathlib import Path

FOLDER = Path(__file__).parents[2] / "labextension"


def test_the_prebuilt_extension_was_built_from_todays_sources():
    now = {
        name: hashlib.sha256((FOLDER / name).read_text("utf-8").encode()).hexdigest()
        for name in ("index.js", "package.json")
    }
    built_from = json.loads((FOLDER / "prebuilt/sources.json").read_text())
    assert built_from == now, "Run `npm install && npm run build` in labextension/, and commit prebuilt/."
