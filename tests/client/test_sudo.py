"""How sudo's password travels. `ssh` and `sudo` are stand-ins that run the command as this user."""

from contextlib import closing

import pytest

from bootstrap_api.client.ssh.connection import Connection


@pytest.mark.parametrize("asks", [True, False])
def test_the_password_is_no_command_also_once_sudo_has_stopped_asking(asks, tmp_path, monkeypatch):
    check = 'IFS= read -r given && [ "$given" = "echo leaked \'" ] || exit 1' if asks else ""
    programs = {"ssh": 'for last; do :; done; exec sh -c "$last"', "sudo": f'{check}\nshift 4; exec "$@"'}
    for name, text in programs.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:/usr/bin")

    with closing(Connection("host")) as connection:
        connection.user_id = 1000
        connection.use_password("echo leaked '")
        assert connection.run("echo one\n\necho two") == "one\ntwo\n"
