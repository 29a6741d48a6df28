import pytest


@pytest.fixture
def data_folder(settings, tmp_path):
    settings.DATA_DIR = tmp_path
    settings.ENCRYPTION_KEY_FILE = tmp_path / "encryption-key"
    return tmp_path
