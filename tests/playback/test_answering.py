"""`playback.answering.answer`, called directly, as a caller outside the agent's process would."""

import subprocess
import sys

import msgspec
import pytest

from otelreplay.content.redaction.redactor import REDACTED, Redactor
from otelreplay.model.call import Answer, Call, Miss
from otelreplay.model.rewrite import Rewrite
from otelreplay.playback.answering import Context, answer, replayer_for
from otelreplay.playback.plan import Overrides, Plan, Policy, Recorded
from otelreplay.playback.replayer import Live
from otelreplay.playback.secrets import redacted_call
from otelreplay.settings import Settings


def price(item, **fields):
    return Call(kind="tool", name="price", request={"item": item}, **fields)


def context(folder, mode="locked", overrides=None):
    recorded = Recorded(call=price("tea", id="1", answer=Answer(value=3)), case="buy", trial="t")
    return Context(replayer_for(Plan(Policy(mode), Settings(), [recorded], overrides), str(folder)))


def test_a_recording_answers_once_among_the_replayers_that_share_a_folder(tmp_path):
    call = price("tea")
    assert answer(call, context(tmp_path)) == Answer(value=3)
    assert (call.source, call.origin) == ("1", "replayed")
    assert "is used up" in answer(price("tea"), context(tmp_path)).problem


def test_a_miss_has_fields_and_is_stored_with_its_text(tmp_path):
    call = price("gold")
    miss = answer(call, context(tmp_path))
    assert miss.problem == 'no recorded call matches price(item="gold")'
    assert (miss.details[-1].strip(), miss.option) == (
        'item: expected "tea", got "gold"',
        ("live", "tool:price"),
    )
    stored = msgspec.json.decode(msgspec.json.encode(call), type=Call)
    assert stored.get_miss() == miss
    assert stored.miss.endswith("record this case again, or use --live tool:price")
    assert price("gold", miss="only text").get_miss() == Miss("only text")


def test_a_secret_is_removed_from_the_fields_of_a_miss():
    call, key = price("tea"), "sk-madeUp0123456789abcdefXYZ"
    call.set_miss(Miss(f"cannot use {key}", (f"got {key}",)))
    stored = redacted_call(call, Redactor(()))
    assert stored.get_miss() == Miss(f"cannot use {REDACTED}", (f"got {REDACTED}",))


def test_a_live_call_carries_the_request_that_a_fork_rewrote(tmp_path):
    request = {"model": "old", "messages": [{"role": "user", "content": "Hi"}]}
    call = Call(kind="llm", name="openai.chat", request=request)
    assert answer(call, context(tmp_path, "selective")) == Live()
    forked = context(tmp_path, "selective", Overrides(rewrites=[Rewrite(model="new")]))
    assert answer(call, forked) == Live(request | {"model": "new"})
    assert call.request["model"] == "old"


@pytest.mark.slow
def test_it_loads_neither_opentelemetry_nor_a_patching_library():
    code = (
        "import sys, otelreplay.playback.answering; print(*{name.partition('.')[0] for name in sys.modules})"
    )
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert not {"opentelemetry", "wrapt", "httpx", "pyarrow"} & set(loaded.stdout.split())
