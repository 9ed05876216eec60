"""Data that resembles a secret or a generated id is compared, and real ones are still hidden."""

import base64
import json
import random
import string
import time
import uuid

import pytest

import otelreplay
from otelreplay.content.masking.volatile import find_volatile
from otelreplay.content.redaction.redactor import REDACTED, Redactor
from tests.support.replays import recorded
from tests.support.traces import Node, case, compared, llm, tool, trials

BASE62 = string.ascii_letters + string.digits
HEX = "0123456789abcdef"
X, Y = (str(uuid.UUID(int=n * 0x1234_5678_9ABC_DEF1_2345_6789_ABCD_EF1, version=4)) for n in (1, 2))
CHANGES = [
    ("sku", "sk-green-garden-hose-25", "sk-green-garden-hose-50"),
    ("sku", "sk-2024-001-XL-BLU-42", "sk-2024-001-XL-RED-42"),
    ("sku", "sk-trail-shoe-a1b2c3d4", "sk-trail-shoe-e5f6a7b8"),
    ("slug", "xai-research-roadmap-2024-q3", "xai-research-roadmap-2024-q4"),
    ("stream", "sk_live_concert2024", "sk_live_concert2025"),
    ("region", "ASIAPACIFICREGION001", "ASIAPACIFICREGION002"),
    ("authorization", "granted", "refused"),
    ("Authorization", "Granted by the manager", "Refused by the manager"),
    ("prior_authorization", "PA-2024-0042", "PA-2024-0043"),
    ("pre_authorization", 20, 2000),
    ("note", "authorization=granted", "authorization=refused"),
    ("note", '{"preAuthorization": 20}', '{"preAuthorization": 2000}'),
    ("password", "expired", "valid"),
    ("max_session_token", 500, 5000),
    ("cookie", "chocolate-chip-12-pack", "chocolate-chip-24-pack"),
    ("token", "0x" + "aB3" * 13 + "1", "0x" + "aB3" * 13 + "2"),
    ("url", "https://a.test/?key=invoices/2025/03.csv", "https://a.test/?key=invoices/2025/04.csv"),
    ("url", f"https://a.test/?key=uploads%2F{'a1b2' * 3}", f"https://a.test/?key=uploads%2F{'c3d4' * 3}"),
    ("url", "https://a.test/?key=PROJ-1234", "https://a.test/?key=PROJ-1235"),
    ("note", "on the Basic Tier2-monthly plan", "on the Basic Tier3-monthly plan"),
    ("note", "sell the bearer bonds-2031", "sell the bearer bonds-2032"),
    ("template", "msg_reminder_first_notice_2", "msg_reminder_final_notice_2"),
    ("template", "msg_WelcomeLetterVersion1", "msg_WelcomeLetterVersion2"),
    ("queue", "call_ESCALATION_TEAM_NORTH", "call_ESCALATION_TEAM_SOUTH"),
    ("form", "req_2024000000000017", "req_2024000000000018"),
    ("build", "ci_" + "a1b2" * 10, "ci_" + "c3d4" * 10),
    ("upload", "file-" + "aB3dE6" * 4, "file-" + "fG7hJ8" * 4),
    ("upload", f"file-{uuid.UUID(X).hex}", f"file-{uuid.UUID(Y).hex}"),
    ("md5", uuid.UUID(X).hex, uuid.UUID(Y).hex),
    ("note", f"checksum: {uuid.UUID(X).hex}", f"checksum: {uuid.UUID(Y).hex}"),
    ("note", "send it to the vault at 0x" + "1a" * 20, "send it to the vault at 0x2b" + "1a" * 19),
    ("note", "<p>write the register at 0x40021000 now</p>", "<p>write the register at 0x40022000 now</p>"),
]


def generated(seed, letters, length):
    return "".join(random.Random(seed).choices(letters, k=length))


@pytest.mark.slow
def test_a_change_of_ordinary_data_fails_compare_and_replay():
    act = otelreplay.tool(lambda **arguments: "done", name="act")

    def agent(side):
        for number, (key, *values) in enumerate(CHANGES):
            with otelreplay.case(f"{number} {values[0]}"):
                act(start=True)  # an id in the first call would be the case's input, and data anyway
                try:
                    act(**{key: values[side]})
                except otelreplay.TrajectoryDivergenceError:
                    refused.append(number)

    refused = []
    for run, side in (("main", 0), ("same", 0), ("other", 1)):
        with otelreplay.record(run):
            agent(side)
    assert otelreplay.compare("main", "same").verdict == "pass"
    changed = set(otelreplay.compare("main", "other").divergences["case_name"])
    assert changed == {f"{number} {old}" for number, (_, old, _) in enumerate(CHANGES)}
    with otelreplay.replay("main"):
        agent(0)
    with pytest.raises(otelreplay.TrajectoryDivergenceError), otelreplay.replay("main"):
        agent(1)
    assert refused == list(range(len(CHANGES)))


@pytest.mark.parametrize(
    ("form", "letters", "length"),
    [
        ("sk-{}", BASE62, 48),
        ("sk-{}", HEX, 32),
        ("sk-proj-{}", BASE62 + "-_", 80),
        ("sk_live_{}", BASE62, 24),
        ("hf_{}", string.ascii_letters, 34),
        ("xai-{}", BASE62, 80),
        ("glpat-{}", BASE62 + "-_", 20),
        ("send bearer {} along", BASE62, 32),
        ("https://a.test/?sig={}", BASE62, 43),
        ('{{"authorization": "{}"}}', HEX, 32),
        ('{{"authorization": "Token {}"}}', HEX, 40),
        ('{{"token": "{}"}}', BASE62, 20),
    ],
)
def test_generated_secrets_are_redacted(form, letters, length):
    redactor = Redactor()
    secrets = [generated(seed, letters, length) for seed in range(300)]
    assert [secret for secret in secrets if secret in redactor.text(form.format(secret))] == []


@pytest.mark.parametrize(
    "value",
    [
        {"password": "tulip"},
        {"password": 4711},
        {"jwt_secret": "tulip-garden-2024"},
        {"authorization": "Bearer tulip"},
        {"authorization": "Basic " + base64.b64encode(b"me:tulip").decode()},
        {"headers": {"Authorization": "tulip"}},
        {"http.request.header.authorization": ["tulip"]},
        {"auth": "Bearer tulip-garden-2024"},
        {"note": "curl -H 'Authorization: Bearer tulip-garden-2024'"},
        {"cookie": "session=tulip-garden-2024"},
    ],
    ids=str,
)
def test_a_plain_word_in_a_secrets_own_place_is_redacted(value):
    for cleaned in (json.dumps(Redactor().value(value)), Redactor().text(json.dumps(value))):
        assert REDACTED in cleaned and "tulip" not in cleaned


@pytest.mark.parametrize(
    ("form", "letters", "length"),
    [
        *((f"{prefix}_{{}}", HEX, 48) for prefix in ("ws", "fs", "ci", "ig", "cu", "sh", "rs", "fc", "msg")),
        *((f"{prefix}_{{}}", HEX, 50) for prefix in ("mcp", "mcpl", "mcpr", "ctc", "cntr", "conv", "resp")),
        *((f"{prefix}{{}}", BASE62, 24) for prefix in ("call_", "call_00_", "toolu_bdrk_", "mcptoolu_")),
        ("req_17800{}_7_of_9", string.digits, 8),
        ("chatcmpl-{}", BASE62, 29),
        ("tooluse_{}", BASE62 + "-_", 22),
        ("lc_run--{}-0000-4000-8000-0123456789ab-0", HEX, 8),
        ("<function run.<locals>.<lambda> at 0x7f{}>", HEX, 10),
        ("<Future at 0x7f{} state=pending>", HEX, 10),
        ('<code object f at 0x7f{}, file "a.py", line 1>', HEX, 10),
    ],
)
def test_generated_ids_and_addresses_are_masked(form, letters, length):
    old, new = (
        case(tool("t", result=[form.format(generated(seed, letters, length)) for seed in seeds]))
        for seeds in (range(50), range(50, 100))
    )
    assert compared(old, new).verdict == "pass"


@pytest.mark.slow
@pytest.mark.parametrize(
    "unit", ["call_", "/tmp", "1:", "1.", "<a at 0x123456 ", "May 1 ", "pytest-of-", "authorization=a ", "ba"]
)
def test_a_long_repetitive_text_takes_linear_time(unit):
    text = "sk-" + unit * (200_000 // len(unit))
    start = time.process_time()
    find_volatile(text)
    Redactor().text(text)
    assert time.process_time() - start < 5


def started_with(given, task="Refund the order."):
    attributes = {
        "openinference.span.kind": "AGENT",
        "input.value": json.dumps(given),
        "output.value": "Done.",
    }
    return Node("bot", attributes, [llm(task, "Done.")])


def crew(agent_id, address, task):
    tools = [f"name='look' func=<function look at 0x7f{address}>"]
    return started_with({"agent": {"role": "Support", "id": agent_id}, "context": "", "tools": tools}, task)


def test_a_crew_is_named_by_its_task_and_its_agents_id_is_masked():
    old, new = crew(X, "2bd3fefa60", "Refund A-1."), crew(Y, "11aa22bb30", "Refund A-1.")
    comparison = compared(old, new)
    assert (comparison.verdict, [c.case_name for c in comparison.cases]) == ("pass", ["Refund A-1."])
    assert (
        compared(crew(X, "2bd3fefa60", f"Refund {X}."), crew(Y, "2bd3fefa60", f"Refund {Y}.")).verdict
        == "fail"
    )


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (lambda it: {"question": "Where is it?", "session_id": it}, "pass"),
        (lambda it: {"question": "Where is it?", "config": {"run": {"id": it}, "depth": 2}}, "pass"),
        (lambda it: {"question": "Where is it?", "order_id": it}, "fail"),
        (lambda it: {"question": "Where is it?", "id": it}, "fail"),
        (lambda it: {"question": f"Where is {it}?", "session_id": it}, "fail"),
        (lambda it: {"request_id": it}, "fail"),
    ],
)
def test_the_id_of_a_run_is_no_part_of_the_task_and_any_other_is(given, expected):
    old, new = (started_with(given(it)) for it in (X, Y))
    assert compared(old, new).verdict == expected
    assert (trials(old)[0].info.case_name == trials(new)[0].info.case_name) == (expected == "pass")


def test_a_mask_of_the_users_holds_for_an_id_in_the_cases_input(monkeypatch):
    send = otelreplay.tool(lambda text, nonce: "sent", name="send")
    monkeypatch.setenv("OTELREPLAY_MASK_PATHS", '["nonce"]')
    recorded(lambda: send("Hello", X))
    with otelreplay.replay("main") as playback, otelreplay.case("task"):
        send("Hello", Y)
    assert (playback.hits, playback.verdict) == (1, "pass")
