"""Tools that raise otelreplay's own errors, and an agent that reports how it caught each of them."""

from pathlib import Path

import openai

import otelreplay

CLASSES = ("GuardError", "OtelreplayError", "TrajectoryDivergenceError")


@otelreplay.tool
def ask_unpriced_model():
    Path("ran.txt").touch()
    with otelreplay.guard(max_cost_usd=1):
        openai.OpenAI().chat.completions.create(model="our-own-7b", messages=[])


@otelreplay.tool
def stop():
    Path("ran.txt").touch()
    raise otelreplay.GuardError("too many steps", "steps")


@otelreplay.tool
def diverge():
    Path("ran.txt").touch()
    raise otelreplay.TrajectoryDivergenceError("left the recording")


def main():
    with otelreplay.case("errors"):
        for tool in (ask_unpriced_model, stop, diverge):
            try:
                tool()
            except Exception as error:
                kinds = [name for name in CLASSES if isinstance(error, getattr(otelreplay, name))]
                print(type(error).__name__, getattr(error, "rule", None), *kinds)


if __name__ == "__main__":
    main()
