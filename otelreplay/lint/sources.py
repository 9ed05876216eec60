"""Collects the tool definitions from a tool list, a folder of lists, or any source of traces."""

from collections.abc import Callable
from pathlib import Path

from otelreplay.baselines.folders import Baseline, find_baseline
from otelreplay.content.values import digest
from otelreplay.formats.files import Reading
from otelreplay.formats.streams import STDIN
from otelreplay.lint.tool_lists import built_in_name, read_tool_list, tool_of
from otelreplay.model.errors import OtelreplayError
from otelreplay.model.lint import Tool, ToolList
from otelreplay.model.text_files import NotText
from otelreplay.reports.figures import counted
from otelreplay.runner.sources import open_source
from otelreplay.settings import Settings
from otelreplay.store.cache.derived import Derived
from otelreplay.store.opening import open_store

_FORMATS = (
    "give MCP's tools/list or OpenAI or Anthropic tools as plain JSON (no comments or fences), or a run"
)
_RECORD = "record with content capture on, or lint the tool list or its server"


def tool_lists(name: str, settings: Settings, say: Callable[[str], None]) -> list[ToolList]:
    path = Path(name)
    # If the name is both a path and a run or baseline, `open_source` refuses it as ambiguous.
    is_stored = name in {run.name for run in open_store(settings.store).runs()} or find_baseline(name)
    if path == STDIN or (name and path.exists() and not is_stored and not Baseline(path).exists()):
        files = _json_files(path) if path.is_dir() else [path]
        found = {file: _read_unless_traces(file) for file in files}
        if lists := [listed for listed in found.values() if listed]:
            for file in (file for file, listed in found.items() if not listed):
                say(f"Skipped {file}: no tool list.")
            return lists
        if not (path.is_dir() or path.is_file()) or not _holds_traces(path):
            raise OtelreplayError("no tool list here", place="stdin" if path == STDIN else name, fix=_FORMATS)
    return [_offered_in(name, settings)]


def _read_unless_traces(file: Path) -> ToolList | None:
    """A binary trace file is not a tool list. Any other file that is not text is an error."""
    try:
        return read_tool_list(file)
    except NotText as error:
        if file.is_file() and _holds_traces(file):
            return None
        problem = f"no tool list can be read, because {error.problem}"
        raise OtelreplayError(problem, place=error.place, fix="if it is a list, save it as UTF-8") from error


def _json_files(folder: Path) -> list[Path]:
    return sorted(
        file
        for file in folder.rglob("*")
        if file.is_file()
        and file.name.lower().endswith((".json", ".jsonl", ".json.gz"))
        and not any(
            part.startswith((".", "__MACOSX", "node_modules")) for part in file.relative_to(folder).parts
        )
    )


def _holds_traces(path: Path) -> bool:
    try:
        return next(Reading([path], skip_bad=True).records(), None) is not None
    except OtelreplayError:
        return False


def _offered_in(name: str, settings: Settings) -> ToolList:
    """Collects each distinct tool definition that a model was offered in the traces."""
    with open_source(name, settings) as source:
        derived = Derived(source.snapshot)
        trials = derived.load([info.id for info in derived.infos])
        offers = {digest(step.tools): step.tools for trial in trials for step in trial.steps if step.tools}
        listed = ToolList(source.name)
    tools: dict[bytes, Tool] = {}
    unknown = set()
    for number, offer in enumerate(offers.values()):
        for definition in offer:
            tool = tool_of(definition)
            if built_in := built_in_name(definition):
                listed.built_in = sorted({*listed.built_in, built_in})
            elif tool and (tool.description or tool.schema) and not isinstance(tool.schema, str):
                tools.setdefault(digest(definition), tool).offers.add(number)
            else:  # many producers record only a name, or truncate a long attribute
                unknown.add(tool.name if tool else str(definition))
    listed.tools = list(tools.values())
    if unknown := unknown - {tool.name for tool in listed.tools}:
        listed.unread.append(
            f"{counted(len(unknown), 'definition')} recorded cut or by name alone; {_RECORD}"
        )
    elif not offers:
        listed.unread.append(f"no model call recorded its tool definitions; {_RECORD}")
    return listed
