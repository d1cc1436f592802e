import shutil
from pathlib import Path

import pytest

from tests.studies.storage import warehouse

SAMPLES = Path(__file__).parents[1] / "saved/2"


@pytest.fixture
def old_folder(tmp_path):
    return shutil.copytree(SAMPLES / "folder", tmp_path / "project/evals")


@pytest.fixture(params=["store", "folder"])
def released(request, ptc_home):
    """The options that lead to what release 0.2 kept."""
    if request.param == "folder":
        yield {"folder": request.getfixturevalue("old_folder")}
        return
    shutil.copy(SAMPLES / "store.sqlite3", ptc_home)
    folder, address = warehouse.at_one_place()
    with folder, address:
        yield {"keep": True}


@pytest.fixture(params=["memory", "store", "folder"])
def where(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return {"memory": {"keep": False}, "store": {"keep": True}, "folder": {"folder": "evals"}}[request.param]
