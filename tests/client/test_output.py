import os
import sys

from bootstrap_api.client.output import keep_output_private


def test_a_file_that_gets_a_credential_is_for_its_owner_alone(tmp_path, monkeypatch):
    with (tmp_path / "kubeconfig").open("w") as file:
        os.fchmod(file.fileno(), 0o664)
        monkeypatch.setattr(sys, "stdout", file)
        keep_output_private()
    assert (tmp_path / "kubeconfig").stat().st_mode & 0o777 == 0o600
