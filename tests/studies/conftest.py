import pytest

from tests.studies.world import World


@pytest.fixture
def world(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return World(server)


@pytest.fixture(params=[{}, {"folder": "evals"}, {"keep": False}], ids=["store", "folder", "memory"])
def any_world(world, request):
    world.options = request.param
    return world
