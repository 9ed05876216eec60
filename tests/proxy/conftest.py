import shutil
from pathlib import Path

import pytest

from tests.proxy.support import MODULE, NOWHERE, PROGRAMS, node_modules
from tests.support.providers import providing


@pytest.fixture(autouse=True)
def no_default_upstream(workspace, monkeypatch):
    monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", NOWHERE)
    monkeypatch.setenv("GEMINI_API_KEY", "unused")
    monkeypatch.setenv("OTEL_NODE_RESOURCE_DETECTORS", "env")


@pytest.fixture
def model(no_default_upstream, monkeypatch):
    with providing() as provider:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{provider.url}/v1")
        monkeypatch.setenv("ANTHROPIC_BASE_URL", provider.url)
        monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", provider.url)
        yield provider


@pytest.fixture
def node(workspace, monkeypatch):
    """Puts the test programs, their packages and our ES module in the working folder."""
    if not (shutil.which("node") and shutil.which("npm")):
        pytest.skip("Node.js is not installed")
    installed = node_modules(Path(__file__).with_name("package.json").read_text())
    shutil.copytree(PROGRAMS, ".", dirs_exist_ok=True)
    shutil.copytree(MODULE, "node_modules/otelreplay")
    for package in installed.iterdir():
        Path("node_modules", package.name).symlink_to(package)
    monkeypatch.setenv("NODE_COMPILE_CACHE", str(installed.with_name("compiled")))
