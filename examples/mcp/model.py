"""Stands in for a model, so that no key is needed: it finds a room, books it, and says so."""

import json
import re
from contextlib import ExitStack
from functools import cache

from otelreplay.demo.model import call, serving

_servers = ExitStack()


def reply(request):
    said = request["messages"][-1]["content"]
    if asked := re.search(r"(\d+) people", said):
        return {"tool_calls": [call("find_room", people=int(asked[1]))]}
    if room := json.loads(said).get("room"):
        return {"tool_calls": [call("book_room", room=room)]}
    return {"content": f"{json.loads(said)['booked']} is yours."}


@cache
def scripted_model():
    return _servers.enter_context(serving(reply))
