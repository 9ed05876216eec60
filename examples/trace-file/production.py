"""Writes trace.jsonl as a production service would, with the agent under OpenInference and no otelreplay
capture. The model and the catalogue are scripted."""

import json
import os

import agent
from openinference.instrumentation.langchain import LangChainInstrumentor
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

from otelreplay.demo.model import call, serving


def model(request):
    last = request["messages"][-1]
    if last["role"] == "user":
        return {"tool_calls": [call("find_loan", card="C-2071")]}
    result = json.loads(last["content"])
    if "loan" in result:
        return {"tool_calls": [call("renew", loan=result["loan"], days=14)]}
    return {"content": f"I have renewed it for {result['renewed_days']} days, which is the most we allow."}


agent.find_loan.func = lambda card: {"loan": "L-88", "title": "Tide Tables"}
agent.renew.func = lambda loan, days: {"renewed_days": days}

with open("trace.jsonl", "w") as file, serving(model) as url:
    os.environ["OPENAI_BASE_URL"] = url
    exporter = ConsoleSpanExporter(out=file, formatter=lambda span: span.to_json(indent=None) + "\n")
    provider = TracerProvider(resource=Resource({"service.name": "help-desk"}))
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    LangChainInstrumentor().instrument(tracer_provider=provider)
    print(agent.help_desk("Can I keep the book on card C-2071 for another month?"))
