"""A mask that a report suggests makes that comparison pass, and the next run too."""

import random
import string
import tomllib
from pathlib import Path

import pytest

import otelreplay
from tests.support.commands import cli
from tests.support.replays import missed, recorded, replayed
from tests.support.traces import answers, asks, case, compared, llm, save, tool


def drawn(letters, length):
    return lambda chance: "".join(chance.choices(letters, k=length))


HEX, BASE36 = "0123456789abcdef", string.ascii_lowercase + string.digits
IDS = [
    drawn(HEX, 8),
    drawn(HEX, 16),
    drawn(BASE36, 10),
    drawn(string.ascii_letters + string.digits + "-_", 16),
    lambda chance: "job_" + drawn(HEX, 8)(chance),
    lambda chance: f"ORD-{chance.randrange(1000, 200_000)}",
    lambda chance: f"run-{chance.getrandbits(40):x}-draft",
]


def handed_on(name, result, said):
    asked = asks(("1", name, {}))
    return [llm("q", asked), tool(name, {}, result, "1"), llm(["q", asked, answers("1", result)], said)]


PLACES = [
    lambda it: handed_on("open", {"meta": {"ref": it}}, f"Your ticket is {it}."),
    lambda it: handed_on("open", it, f"I opened {it} for you."),
    lambda it: handed_on("open", f"Saved it as {it}, thanks.", f"Look under {it}."),
    lambda it: handed_on("open", str({"n": 1, "ref": it}), "Done."),
    lambda it: handed_on("open", {"ref": it}, "Done.")[::2],
    lambda it: [llm("q", "a", system=f'You serve "request {it}".')],
    lambda it: [tool("log", {"line": f"{it} was started"})],
    lambda it: [tool("pay", {"key": it}, {"keys": [it]}), tool("mail", {"text": f"Paid; see /r/{it}"})],
]


def settings_from(lines):
    return tomllib.loads("\n".join(lines))


@pytest.mark.slow
def test_a_suggestion_holds_for_this_run_and_the_next_and_hides_no_other_change():
    suggested = 0
    for seed in range(120):
        chance = random.Random(seed)
        plan = [(chance.choice(PLACES), chance.choice(IDS)) for _ in range(chance.randint(1, 3))]
        own = chance.choice(
            [{}, {"mask_paths": ["ms"]}, {"mask_patterns": [r"it's \d+ms"], "mask_paths": ["ms"]}]
        )

        def run(amount=5, chance=chance, plan=plan, own=own):
            last = tool("charge", {"eur": amount}, {"ms": chance.random() if own else 0})
            return [case(*place(make(chance)), last, name=str(n)) for n, (place, make) in enumerate(plan)]

        baseline, candidate = run(), run()
        if lines := compared(baseline, candidate, **own).suggested_masks:
            suggested += 1
            settings = own | settings_from(lines)
            for later in (candidate, run(), run(), run()):
                assert compared(baseline, later, **settings).verdict == "pass", (seed, lines)
            assert compared(baseline, run(amount=500), **settings).verdict == "fail", (seed, lines)
    assert suggested > 110


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("msg_template_welcome_v1", "msg_template_overdue_v2"),
        ("gpt-4o-mini", "gpt-4o-nano"),
        ("plan-2024", "plan-2025"),
        ("12000000", "13000000"),
        ("0x" + "1a" * 20, "0x" + "2b" * 20),
        ("sha256 " + "1a" * 32, "sha256 " + "2b" * 32),
    ],
)
def test_no_mask_is_suggested_for_data(old, new):
    comparison = compared(*(case(tool("t", result={"value": value})) for value in (old, new)))
    assert (comparison.verdict, comparison.suggested_masks) == ("fail", [])


def test_no_mask_is_suggested_while_another_case_would_still_fail():
    old, new = (
        [case(tool("t", result={"ref": ref}), name="a"), case(tool("t", result={"eur": eur}), name="b")]
        for ref, eur in (("9f8e7d6c5b", 1), ("0a1b2c3d4e", 2))
    )
    assert compared(old[0], new[0]).suggested_masks == ['mask_paths = ["t:output.ref"]']
    assert compared(old, new).suggested_masks == []


def hinted(report):
    """The rows under the hint, as a person would copy them."""
    return report.partition("[tool.otelreplay]:\n")[2].partition("Details")[0]


def test_many_hints_are_printed_as_one_valid_table():
    def run(seed):
        chance = random.Random(seed)
        tools = [tool(f"open_ticket_{n}", result={"ref": IDS[1](chance)}) for n in range(7)]
        return [case(step, *PLACES[3](IDS[1](chance)), name=step.name) for step in tools]

    files = [save(f"{seed}.jsonl", run(seed)) for seed in range(3)]
    report = cli("compare", *files[:2])
    Path("pyproject.toml").write_text(f"[tool.otelreplay]\n{hinted(report.out)}")
    assert (report.code, cli("compare", files[0], files[2]).code) == (1, 0)


def test_a_replay_suggests_a_mask_only_if_no_later_call_could_still_miss():
    send, chance = otelreplay.tool(lambda **arguments: "sent", name="send"), random.Random(0)

    def agent(calls):
        return [send(**{f"key{n}": IDS[1](chance)}) for n in range(calls)]

    recorded(lambda: agent(2))
    assert "mask_" not in missed(lambda: agent(2))
    recorded(lambda: agent(1))
    Path("pyproject.toml").write_text(f"[tool.otelreplay]\n{hinted(missed(lambda: agent(1)))}")
    assert replayed(lambda: agent(1))[0] == ["sent"]
