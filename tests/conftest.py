"""Fixtures that several test modules use."""

import pytest

from command_helpers import Command


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs the command in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return Command(capsys)
