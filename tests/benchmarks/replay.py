"""What a replayed call costs as the recording grows, beside vcrpy with body matching.

    python -m tests.benchmarks.replay

Both sides answer the same calls of the real OpenAI SDK, in a shuffled order. Times are CPU time.
"""

import argparse
import json
import os
import random
import tempfile
import time
import uuid
from contextlib import chdir
from statistics import median

import httpx2
import openai
import vcr
from vcr.request import Request

import otelreplay
from otelreplay.demo.model import _completion

URL = "http://127.0.0.1:9/v1"  # never reached: a transport in this process plays the model
SYSTEM = "You answer questions about orders, briefly and politely. " * 16
PARAMETERS = {"type": "object", "properties": {"order_id": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "lookup_order", "parameters": PARAMETERS}}]
CALLS = 300  # timed for each size


def body(number, session=""):
    messages = [
        {"role": "system", "content": SYSTEM + session},
        {"role": "user", "content": f"Order {number}?"},
    ]
    return {"messages": messages, "model": "gpt-4o-mini", "tools": TOOLS}


def lookup_order(order_id):
    """Each request offers this tool, so the cost of holding it is measured too."""
    return order_id


def answer(request):
    return _completion(request, {"content": f"About {request['messages'][1]['content']}"})


def scripted_client():
    transport = httpx2.MockTransport(
        lambda request: httpx2.Response(200, json=answer(json.loads(request.content)))
    )
    return openai.OpenAI(base_url=URL, api_key="unused", http_client=httpx2.Client(transport=transport))


def timed(client, numbers, session=""):
    """Times each call, in milliseconds."""
    times = []
    for number in numbers:
        start = time.process_time()
        said = client.chat.completions.create(**body(number, session)).choices[0].message.content
        times.append((time.process_time() - start) * 1000)
        assert said == f"About Order {number}?"
    return times


def samples(size, calls):
    """Shuffled rounds, each of which asks for a recording at most once."""
    shuffler = random.Random(size)
    return [shuffler.sample(range(size), min(size, calls)) for _ in range(max(1, calls // size))]


def measure_otelreplay(size, client, scripted):
    """Times an exact match, a match under masks, and loading per recorded call."""
    session = str(uuid.uuid4())
    with otelreplay.record("main"):
        for number in range(size):
            with otelreplay.case(f"case {number // 10}"):
                timed(scripted, [number], session)
    times, loads = {"exact": [], "masked": []}, []
    for way, used in (("exact", session), ("masked", str(uuid.uuid4()))):
        for numbers in samples(size, CALLS):
            start = time.process_time()
            with otelreplay.replay("main", check=False) as playback:
                loads.append((time.process_time() - start) * 1000 / size)
                times[way] += timed(client, numbers, used)
            assert (playback.hits, playback.live_calls) == (len(numbers), 0)
    return median(times["exact"]), median(times["masked"]), median(loads)


def measure_vcrpy(size, client):
    """The cassette is filled in memory, which leaves its YAML parsing out of the figure."""
    json_type = {"content-type": "application/json"}

    class InMemory:
        @staticmethod
        def load_cassette(*_, **__):
            asked = [body(number) for number in range(size)]
            head = {
                "status": {"code": 200, "message": "OK"},
                "headers": {"content-type": ["application/json"]},
            }
            return (
                [Request("POST", f"{URL}/chat/completions", json.dumps(one), json_type) for one in asked],
                [head | {"body": {"string": json.dumps(answer(one)).encode()}} for one in asked],
            )

    recorder = vcr.VCR(record_mode="none", match_on=("method", "uri", "body"))
    recorder.register_persister(InMemory)
    times = []
    for numbers in samples(size, 30):
        with recorder.use_cassette("in memory"):
            times += timed(client, numbers)
    return median(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[10, 100, 1000, 10_000])
    os.environ["OTELREPLAY_INSTRUMENTATION"] = "none"
    client = openai.OpenAI(base_url=URL, api_key="unused", max_retries=0)
    scripted = scripted_client()
    print(f"The SDK alone: {median(timed(scripted, range(CALLS))):.2f} ms a call")
    print("recorded  exact ms  masked ms  load ms/recorded  vcrpy ms  vcrpy/exact")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for size in parser.parse_args().sizes:
            exact, masked, load = measure_otelreplay(size, client, scripted)
            theirs = measure_vcrpy(size, client) if size <= 1000 else None
            beside = f"{theirs:10.1f}{theirs / exact:13.1f}" if theirs else ""
            print(f"{size:8}{exact:10.2f}{masked:11.2f}{load:18.2f}{beside}", flush=True)


if __name__ == "__main__":
    main()
