"""DSPy's disk cache stays on, as it is by default."""

import dspy
import shop

SUBMIT = [("submit", {"answer": shop.DONE})]


def agent(script, tools=shop.TOOLS):
    program = dspy.ReAct("question -> answer", tools=tools)
    program.set_lm(dspy.LM(f"openai/{shop.MODEL}", api_base=shop.url(*script[:-1], SUBMIT), num_retries=0))
    return program


def plain():
    return agent(shop.USUAL)(question=shop.TASK).answer


def failing():
    return agent(shop.FAILING)(question=shop.TASK).answer


async def streamed():
    program = dspy.streamify(agent(shop.PARALLEL, shop.ASYNC_TOOLS), is_async_program=True)
    return [item async for item in program(question=shop.TASK)][-1].answer


def in_text():
    """The app's own loop, with the calls in the model's text."""

    class Act(dspy.Signature):
        notes: list[str] = dspy.InputField()
        calls: dspy.ToolCalls = dspy.OutputField()

    call = '[[ ## calls ## ]]\n{"tool_calls": [{"name": "%s", "args": {"order_id": "B-7"%s}}]}'
    script = (call % ("lookup_order", ""), call % ("issue_refund", ', "amount": TOTAL'))
    notes = [shop.TASK]
    lm = dspy.LM(f"openai/{shop.MODEL}", api_base=shop.url(*script), num_retries=0)
    with dspy.context(lm=lm, adapter=dspy.ChatAdapter(use_native_function_calling=False)):
        for _ in script:
            calls = dspy.Predict(Act)(notes=notes).calls.tool_calls
            notes += [str(one.execute([dspy.Tool(tool) for tool in shop.TOOLS])) for one in calls]
    return f"I refunded: {notes[2]}"


shop.play(plain, failing, streamed, in_text)
