import shop
from agent_framework import Agent, Content, FunctionInvocationContext
from agent_framework.openai import OpenAIChatCompletionClient

if shop.HAS_OPENINFERENCE:
    from openinference.instrumentation.agent_framework import AgentFrameworkToOpenInferenceProcessor

    shop.add_processor(AgentFrameworkToOpenInferenceProcessor())


def agent(script, tools=shop.TOOLS, name="support"):
    client = OpenAIChatCompletionClient(model=shop.MODEL, base_url=shop.url(*script))
    return Agent(client=client, name=name, instructions=shop.PROMPT, tools=tools)


async def plain():
    return await agent(shop.USUAL).run(shop.TASK)


async def failing():
    return await agent(shop.FAILING).run(shop.TASK)


async def streamed():
    updates = agent(shop.PARALLEL, shop.ASYNC_TOOLS).run(shop.TASK, stream=True)
    return "".join([update.text async for update in updates])


async def with_state():
    def issue_refund(order_id: str, amount: int, context: FunctionInvocationContext) -> list[Content]:
        """Pays money back."""
        context.session.state["order"] = order_id
        return [Content.from_text(shop.issue_refund(order_id, amount))]

    support = agent(shop.USUAL, [shop.lookup_order, issue_refund])
    answer = await support.run(shop.TASK, session=(session := support.create_session()))
    assert session.state["order"] == "B-7"
    return answer


async def sub_agent():
    script = ([("clerk", {"task": shop.TASK})], *shop.USUAL, "I refunded it.")
    return await agent(script, [agent(script, name="clerk").as_tool()]).run(shop.TASK)


shop.play(plain, failing, streamed, with_state, sub_agent)
