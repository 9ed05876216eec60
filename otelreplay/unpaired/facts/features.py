"""The features that a trial can have, and how each sort of feature is tested and worded."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from otelreplay.model.unpaired import Unit
from otelreplay.unpaired.facts.shapes import parent_of


class Feature(NamedTuple):
    """Something that a trial has or lacks, such as ("tool", "search", "field", "hits[].url", "text")."""

    kind: str
    name: str
    aspect: str
    path: str = ""
    value: str = ""

    def sibling(self, aspect: str, path: str = "", value: str = "") -> "Feature":
        # Reading a trial does this more than anything else, and the class's own constructor is slower.
        return tuple.__new__(Feature, (self[0], self[1], aspect, path, value))


class Stage(IntEnum):
    """A shift can follow from one of an earlier stage. Causes are ranked in this order too."""

    INPUT = 0
    SETUP = 1
    TOOL = 2
    AGENT = 3
    ENDING = 4
    USAGE = 5


@dataclass(frozen=True)
class Aspect:
    change: str
    stage: Stage
    among: str  # the aspect that a trial must have to be counted at all
    what: str  # describes the measure; it may name the {path}, the {value}, and its {age}: old or new
    rise: str
    fall: str = ""  # if empty, a fall is worded as a rise is
    is_harm: bool = False  # Less of it is an improvement, which does not fail.
    unit: Unit = "rate"
    least: float = 0.005  # A smaller difference never matters.
    must_be_fixed: bool = False  # It counts only if nearly every trial of one side has it.


EVERY = Feature("trial", "total", "called")  # every trial that is whole
LOST = EVERY.sibling("lost")  # its value says why steps may be missing
MIX = Feature("input", "mix", "word")

_PROMPT, _MODEL = "changed its prompt", "changed its model"
_PARAMETERS, _TOOLS = "changed its parameters", "changed its tool definitions"
_OFTEN = "is called more often", "is called less often"
_FAILS = "fails more often", "fails less often"
_EMPTY = "returns nothing more often", "returns nothing less often"
_ARGUMENTS, _OUTPUT = "gets different arguments", "changed its output"
_SETUP, _TOOL, _AGENT, _ENDING, _USAGE = Stage.SETUP, Stage.TOOL, Stage.AGENT, Stage.ENDING, Stage.USAGE

ASPECTS = {
    "word": Aspect("input", Stage.INPUT, "every", "inputs with the word {value}", "moved", least=0.05),
    "case": Aspect("input", Stage.INPUT, "every", "trials of the case {value}", "moved", least=0.05),
    "turns": Aspect("input", Stage.INPUT, "every", "trials with {value} turns or more", "moved", least=0.05),
    "phrase": Aspect("prompt", _SETUP, "prompt", "prompts with {value}", _PROMPT),
    "date": Aspect("prompt", _SETUP, "prompt", "prompts with the date {value}", _PROMPT, must_be_fixed=True),
    "model": Aspect("model", _SETUP, "called", "trials that ask for {value}", _MODEL),
    "served": Aspect("model", _SETUP, "answering model", "trials answered by {value}", _MODEL),
    "parameter": Aspect("parameters", _SETUP, "called", "trials with {path} = {value}", _PARAMETERS),
    "parameter size": Aspect(
        "parameters", _SETUP, "called", "trials with {path} from {value}", _PARAMETERS, must_be_fixed=True
    ),
    "setting": Aspect(
        "parameters", _SETUP, "source", "trials with {path} = {value}", _PARAMETERS, must_be_fixed=True
    ),
    "definition": Aspect(
        "tools", _SETUP, "known tools", "trials with the {age} definition of {path}", _TOOLS
    ),
    "tool phrase": Aspect("tools", _SETUP, "tool text", "tool definitions with {value}", _TOOLS),
    "error": Aspect("error", _TOOL, "called", "trials with an error", *_FAILS, is_harm=True),
    "error kind": Aspect(
        "error", _TOOL, "called", "trials with the error {value}", "fails differently", _FAILS[1], True
    ),
    "errors": Aspect("error", _TOOL, "called", "trials with {value} errors or more", *_FAILS, is_harm=True),
    "empty": Aspect("output", _TOOL, "result", "trials with an empty result", *_EMPTY, is_harm=True),
    "empties": Aspect("output", _TOOL, "result", "trials with {value} empty results or more", *_EMPTY, True),
    "empty list": Aspect("output", _TOOL, "list", "trials in which {path} is empty", *_EMPTY, is_harm=True),
    "field": Aspect("output", _TOOL, "filled", "trials in which {path} is {value}", _OUTPUT),
    "patchy": Aspect(
        "output", _TOOL, "filled", "trials in which {path} is at times missing", _OUTPUT, "", True
    ),
    "label": Aspect(
        "output", _TOOL, "text result", "texts with the field {value}", _OUTPUT, must_be_fixed=True
    ),
    "called": Aspect("added", _AGENT, "every", "trials that call it", *_OFTEN),
    "repeats": Aspect(
        *("added", _AGENT, "called", "trials that make the same call {value} times or more"),
        *("repeats a call more often", "repeats a call less often"),
        is_harm=True,
    ),
    "calls": Aspect("added", _AGENT, "called", "trials that call it {value} times or more", *_OFTEN),
    "answers": Aspect("added", _AGENT, "result", "trials in which it answers {value} times or more", *_OFTEN),
    "argument": Aspect("input", _AGENT, "arguments", "trials in which {path} is {value}", _ARGUMENTS),
    "value": Aspect("input", _AGENT, "arguments", "trials with {path} = {value}", _ARGUMENTS, least=0.02),
    "usual": Aspect("input", _AGENT, "many", "trials with mostly {path} = {value}", _ARGUMENTS, least=0.05),
    "size": Aspect("input", _AGENT, "arguments", "trials with {path} of {value} or more", _ARGUMENTS),
    "refusal": Aspect(
        *("output", _ENDING, "called", "trials with a refusal", "refuses more often", "refuses less often"),
        is_harm=True,
    ),
    "cut": Aspect(
        *("output", _ENDING, "called", "trials with a cut answer"),
        *("is cut off more often", "is cut off less often"),
        is_harm=True,
    ),
    "silent": Aspect(
        *("output", _ENDING, "result", "trials with an empty answer"),
        *("says nothing more often", "says nothing less often"),
        is_harm=True,
    ),
    "finish": Aspect(
        "output", _ENDING, "called", "trials with the finish reason {value}", "ends differently"
    ),
    "crash": Aspect("error", _ENDING, "every", "trials that end in its error", *_FAILS, is_harm=True),
    "failed": Aspect(
        "output", _ENDING, "graded", "trials that fail", "more trials fail", "fewer trials fail", True
    ),
    "latency": Aspect(
        "latency", _USAGE, "latency", "mean time of a call", "is slower", "is faster", True, "seconds", 0.005
    ),
    "tokens": Aspect(
        *("tokens", _USAGE, "tokens", "mean tokens of a call", "uses more tokens", "uses fewer tokens"),
        *(True, "tokens", 1),
    ),
    "cost": Aspect("cost", _USAGE, "cost", "mean cost of a call", "costs more", "costs less", True, "usd", 0),
    "steps": Aspect(
        "added", _USAGE, "steps", "mean steps", "has more steps", "has fewer steps", True, "steps"
    ),
}
# The aspects that hold a text, and the aspect of that text's phrases. A request is a first user message in
# which nothing tells the user's words from a template around them. The same holds for the further messages.
TEXTS = {"text": "word", "tool text": "tool phrase"} | dict.fromkeys(
    ("prompt", "request", "messages"), "phrase"
)
ROUTE_END = "\x04"  # in the text of further messages, this ends the first words of their request
SOURCE_END = "\0"  # in a setting's path, this ends the name of the instrumentation that reported it


def population_of(feature: Feature) -> Feature:
    """The feature of the trials among which this one's rate or mean is measured."""
    among = ASPECTS[feature.aspect].among
    if among == "every":
        return EVERY
    if among == "source":
        return feature.sibling(among, feature.path.partition(SOURCE_END)[0])
    if among == "filled":  # A field has not gone just because the list that would hold it is empty.
        return feature.sibling(among, parent_of(feature.path))
    return feature.sibling(among, feature.path if among in ("list", "many") else "")
