import pytest

from tests.ui import models


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("project")
    models.export_unet(root / "unet", (None, None, None, 3))
    models.export_unet(root / "my models" / "it's fixed", (1, 32, 32, 3))
    models.write_chain(root / "odd.pb", [models.ODD_NAME])
    models.write_chain(root / "long.pb", [f"stage{index // 50}/layer{index}/Relu" for index in range(1000)])
    models.write_chain(root / "rankless.pb", [], shape=None)
    models.write_chain(root / "volume.pb", [], shape=(-1, -1, -1, -1, 1), last="MaxPool3D")
    models.write_chain(root / "names.pb", models.NESTED_NAMES)
    models.export_pair(root / "stéréo")
    models.export_doubtful(root / "doubtful")
    models.write_photos(root / "photos")
    return root


@pytest.fixture
def here(folder, monkeypatch):
    monkeypatch.chdir(folder)
    return folder
