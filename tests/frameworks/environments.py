"""Makes an environment for each framework, with only that framework and otelreplay in it.

They are kept in `.frameworks/`, or in the folder that `OTELREPLAY_TEST_ENVIRONMENTS` names.
"""

import hashlib
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("OTELREPLAY_TEST_ENVIRONMENTS") or ROOT / ".frameworks").resolve()
IS_NEWEST = bool(os.environ.get("OTELREPLAY_TEST_NEWEST"))


@dataclass(frozen=True)
class Framework:
    packages: str  # the first is the framework; docs/frameworks.md gives the same version
    openinference: str | None = None
    moved: str | None = None  # a name that the adapter needs, as `package:name`


FRAMEWORKS = {
    "openai": Framework("openai==3.76.1", "openai==0.1.81"),
    "openai_agents": Framework(
        "openai-agents==0.30.0", "openai-agents==2.6.0", "agents:_invoke_function_tool_with_metadata"
    ),
    "strands": Framework("strands-agents[openai]==1.70.0", "strands-agents==0.1.12", "strands:AgentTool"),
    "google_adk": Framework(
        "google-adk==2.17.1 litellm==1.115.1", "google-adk==1.1.2", "google.adk:BaseTool"
    ),
    "agent_framework": Framework(
        "agent-framework-core==1.26.0 agent-framework-openai==1.18.2",
        "agent-framework==0.1.13",
        "agent_framework:_invoke_function",
    ),
    "crewai": Framework("crewai==1.15.44", "crewai==1.1.21", "crewai:CrewStructuredTool"),
    "llama_index": Framework(
        "llama-index-core==0.14.26 llama-index-llms-openai==0.9.1",
        "llama-index==4.6.1",
        "llama_index.core:_async_fn",
    ),
    "agno": Framework("agno==3.1.10 openai==3.76.1", "agno==1.0.15", "agno:_aexecute"),
    "smolagents": Framework(
        "smolagents[openai]==1.26.0", "smolagents==0.1.43", "smolagents:LocalPythonExecutor"
    ),
    "dspy": Framework("dspy==3.5.1", "dspy==0.1.48", "dspy:func"),
}


def environment(name: str) -> Path:
    """Returns the environment's folder. otelreplay is linked into it, so it is always the current code."""
    folder = CACHE / (f"{name}-newest" if IS_NEWEST else name)
    packages = _requirements(FRAMEWORKS[name].packages)
    if not folder.exists():
        _uv("venv", "--python", sys.executable, folder)
    _install(folder, folder, "--editable", ROOT, *packages)
    return folder


def openinference(name: str) -> Path:
    """Returns a folder for `PYTHONPATH` that adds the framework's OpenInference package."""
    folder = environment(name)
    packages = _requirements(
        f"openinference-instrumentation-{FRAMEWORKS[name].openinference} "
        "openinference-instrumentation==0.1.86 openinference-semantic-conventions==0.1.48"
    )
    _install(folder, folder / "openinference", "--no-deps", "--target", folder / "openinference", *packages)
    return folder / "openinference"


def _requirements(packages: str) -> list[str]:
    return [package.partition("==")[0] if IS_NEWEST else package for package in packages.split()]


def _install(folder: Path, target: Path, *arguments: str | Path) -> None:
    stamp = target / "installed"
    wanted = hashlib.sha256(repr(arguments).encode() + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    if IS_NEWEST or not stamp.exists() or stamp.read_text() != wanted:
        _uv("pip", "install", "--python", folder, *(["--upgrade"] if IS_NEWEST else []), *arguments)
        stamp.write_text(wanted)


def _uv(*arguments: str | Path) -> None:
    subprocess.run(["uv", "--quiet", *arguments], check=True)
