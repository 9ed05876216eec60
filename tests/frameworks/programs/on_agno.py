import shop
from agno.agent import Agent
from agno.models.openai import OpenAIChat
from agno.run import RunContext
from agno.team import Team
from agno.tools import tool


def model(script, **options):
    return OpenAIChat(id=shop.MODEL, base_url=shop.url(*script), max_retries=0, **options)


def agent(script, tools=shop.TOOLS, name="support", **options):
    return Agent(
        id=name,
        name=name,
        model=model(script),
        instructions=shop.PROMPT,
        tools=tools,
        telemetry=False,
        **options,
    )


def plain():
    return agent(shop.USUAL).run(shop.TASK).content


def failing():
    return "".join(event.content or "" for event in agent(shop.FAILING).run(shop.TASK, stream=True))


async def streamed():
    events = agent(shop.PARALLEL, shop.ASYNC_TOOLS).arun(shop.TASK, stream=True)
    return "".join([event.content or "" async for event in events])


async def with_state():
    def lookup_order(run_context: RunContext, order_id: str) -> dict:
        """Finds an order."""
        run_context.session_state["order"] = order_id
        return shop.lookup_order(order_id)

    def issue_refund(order_id: str, amount: int):
        """Pays money back."""
        yield "Done: "
        yield shop.issue_refund(order_id, amount)

    answer = await agent(shop.USUAL, [lookup_order, issue_refund], session_state={"order": ""}).arun(
        shop.TASK
    )
    assert answer.session_state["order"] == "B-7"
    return answer.content


def cached():
    support = agent(shop.USUAL, [tool(cache_results=True, cache_dir="cache")(one) for one in shop.TOOLS])
    support.model = model(shop.USUAL, cache_response=True, cache_dir="cache")
    return support.run(shop.TASK).content


def sub_agent():
    script = (
        [("delegate_task_to_member", {"member_id": "clerk", "task": shop.TASK})],
        *shop.USUAL,
        "I refunded it.",
    )
    team = Team(
        id="shop", name="shop", members=[agent(script, name="clerk")], model=model(script), telemetry=False
    )
    return team.run(shop.TASK).content


shop.play(plain, failing, streamed, with_state, cached, sub_agent)
