from pathlib import Path

import pytest

from harness.agents import Agents
from harness.gateway import Gateway


@pytest.fixture
def agents(gateway: Gateway, tmp_path: Path) -> Agents:
    home, project = tmp_path / "home", tmp_path / "project"
    home.mkdir()
    project.mkdir()
    return Agents(gateway, home, project)
