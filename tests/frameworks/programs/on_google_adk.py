import shop
from google.adk.agents import Agent, RunConfig
from google.adk.agents.run_config import StreamingMode
from google.adk.code_executors import UnsafeLocalCodeExecutor
from google.adk.models.lite_llm import LiteLlm
from google.adk.runners import InMemoryRunner
from google.adk.tools import AgentTool, ToolContext
from google.genai import types


def agent(script, tools=shop.TOOLS, name="support", instruction=shop.PROMPT, **options):
    model = LiteLlm(f"openai/{shop.MODEL}", api_base=shop.url(*script), num_retries=0)
    return Agent(name=name, model=model, instruction=instruction, tools=tools, **options)


async def ask(root, **options):
    runner = InMemoryRunner(root, app_name="shop")
    session = await runner.session_service.create_session(app_name="shop", user_id="ann")
    task = types.UserContent(shop.TASK)
    events = runner.run_async(user_id="ann", session_id=session.id, new_message=task, **options)
    return [event async for event in events][-1].content


async def plain():
    return await ask(agent(shop.USUAL))


async def streamed():
    return await ask(
        agent(shop.PARALLEL, shop.ASYNC_TOOLS), run_config=RunConfig(streaming_mode=StreamingMode.SSE)
    )


async def handoff():
    script = ([("transfer_to_agent", {"agent_name": "clerk"})], *shop.USUAL)
    return await ask(agent(script, [], sub_agents=[agent(script, name="clerk")]))


async def with_state():
    def lookup_order(order_id: str, tool_context: ToolContext) -> dict:
        """Finds an order."""
        tool_context.state["order"] = order_id
        tool_context.actions.transfer_to_agent = "clerk"
        return shop.lookup_order(order_id)

    clerk = agent(shop.USUAL, [shop.issue_refund], "clerk", "Refund {order}.")
    return await ask(agent(shop.USUAL, [lookup_order], sub_agents=[clerk]))


async def sub_agent():
    script = ([("clerk", {"request": shop.TASK})], *shop.USUAL, "I refunded it.")
    return await ask(agent(script, [AgentTool(agent(script, name="clerk"))]))


async def code():
    block = "```python\nprint('code issue_refund', file=open('effects.log', 'a'))\nprint('paid')\n```"
    return await ask(agent(([shop.LOOKUP], block, shop.DONE), code_executor=UnsafeLocalCodeExecutor()))


if __name__ == "__main__":
    shop.play(plain, streamed, handoff, with_state, sub_agent, code)
