import shop
from smolagents import CodeAgent, OpenAIModel, ToolCallingAgent, tool

TOOLS = [tool(function) for function in shop.TOOLS]
FINAL = [("final_answer", {"answer": shop.DONE})]
LOOKUP = "<code>order = lookup_order('B-7')\nprint(order)</code>"
FINAL_CODE = f"<code>final_answer('{shop.DONE}')</code>"


def agent(script, tools=TOOLS, kind=ToolCallingAgent, **options):
    model = OpenAIModel(shop.MODEL, api_base=shop.url(*script), client_kwargs={"max_retries": 0})
    return kind(tools=tools, model=model, verbosity_level=-1, max_steps=6, **options)


def plain():
    return agent([[shop.LOOKUP], [shop.REFUND], FINAL]).run(shop.TASK)


def failing():
    return agent([*shop.FAILING[:-1], FINAL]).run(shop.TASK)


def streamed():
    return list(agent([*shop.PARALLEL[:-1], FINAL], stream_outputs=True).run(shop.TASK, stream=True))[-1]


def in_text():
    script = [LOOKUP, "<code>issue_refund('B-7', order['total'])</code>", FINAL_CODE]
    return agent(script, kind=CodeAgent).run(shop.TASK)


def code():
    refund = "<code>import shop\nprint(shop.issue_refund('B-7', TOTAL))\n1 / 0</code>"
    support = agent(
        [LOOKUP, refund, FINAL_CODE], TOOLS[:1], CodeAgent, additional_authorized_imports=["shop"]
    )
    return support.run(shop.TASK)


def sub_agent():
    script = ([("clerk", {"task": shop.TASK})], [shop.LOOKUP], [shop.REFUND], FINAL, FINAL)
    return agent(script, [], managed_agents=[agent(script, name="clerk", description="Refunds.")]).run(
        shop.TASK
    )


shop.play(plain, failing, streamed, in_text, code, sub_agent)
