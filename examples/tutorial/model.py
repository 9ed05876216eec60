"""A scripted model on loopback, so that the tutorial needs no key."""

import json
import re

from otelreplay.demo.model import call, serving


def reply(request):
    last = request["messages"][-1]
    if last["role"] == "user":
        return {"tool_calls": [call("lookup_order", order_id=re.search(r"A-\d+", last["content"])[0])]}
    result = json.loads(last["content"])
    if "total" in result:
        return {"tool_calls": [call("issue_refund", order_id=result["order_id"], amount=result["total"])]}
    return {"content": f"We have refunded ${result['refunded']}."}


def scripted_model():
    return serving(reply)
