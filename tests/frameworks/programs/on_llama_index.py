import shop
from llama_index.core.agent.workflow import AgentWorkflow, FunctionAgent, ReActAgent
from llama_index.core.tools import BaseTool, ToolMetadata, ToolOutput
from llama_index.core.workflow import Context
from llama_index.llms.openai import OpenAI

if shop.HAS_OPENINFERENCE:  # it has no entry point
    from openinference.instrumentation.llama_index import LlamaIndexInstrumentor

    LlamaIndexInstrumentor().instrument()


def agent(script, tools=shop.TOOLS, kind=FunctionAgent, name="support", **options):
    llm = OpenAI(model=shop.MODEL, api_base=shop.url(*script), max_retries=0)
    return kind(name=name, description=name, tools=tools, llm=llm, system_prompt=shop.PROMPT, **options)


async def plain():
    return await agent(shop.USUAL).run(user_msg=shop.TASK)


async def failing():
    return await agent(shop.FAILING, streaming=False).run(user_msg=shop.TASK)


async def streamed():
    handler = agent(shop.PARALLEL, shop.ASYNC_TOOLS).run(user_msg=shop.TASK)
    assert [event async for event in handler.stream_events()]
    return await handler


async def in_text():
    script = [*shop.react(shop.LOOKUP, shop.REFUND), f"Thought: Done.\nAnswer: {shop.DONE}"]
    return await agent(script, kind=ReActAgent).run(user_msg=shop.TASK)


async def with_state():
    async def lookup_order(ctx: Context, order_id: str) -> dict:
        """Finds an order."""
        await ctx.store.set("state", {"order": order_id})
        return shop.lookup_order(order_id)

    class Refund(BaseTool):
        metadata = ToolMetadata(name="issue_refund", description="Pays money back.")

        def __call__(self, input):
            return ToolOutput("issue_refund", shop.issue_refund("B-7", int(input)), raw_input={})

    script = ([shop.LOOKUP], [("issue_refund", {"input": "TOTAL"})], shop.DONE)
    support = agent(script, [lookup_order, Refund()])
    answer = await support.run(user_msg=shop.TASK, ctx=(context := Context(support)))
    assert await context.store.get("state") == {"order": "B-7"}
    return answer


async def handoff():
    script = ([("handoff", {"to_agent": "clerk", "reason": "Yours."})], *shop.USUAL)
    team = AgentWorkflow([agent(script, []), agent(script, name="clerk")], root_agent="support")
    return await team.run(user_msg=shop.TASK)


shop.play(plain, failing, streamed, in_text, with_state, handoff)
