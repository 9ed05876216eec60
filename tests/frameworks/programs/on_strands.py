import pydantic
import shop
from strands import Agent, ToolContext, tool
from strands.models.openai import OpenAIModel
from strands.multiagent import Swarm

if shop.HAS_OPENINFERENCE:
    from openinference.instrumentation.strands_agents import StrandsAgentsToOpenInferenceProcessor

    shop.add_processor(StrandsAgentsToOpenInferenceProcessor())
TOOLS = [tool(function) for function in shop.TOOLS]


def agent(script, tools=TOOLS, name="support"):
    model = OpenAIModel(model_id=shop.MODEL, client_args={"base_url": shop.url(*script), "max_retries": 0})
    return Agent(model=model, name=name, system_prompt=shop.PROMPT, tools=tools, callback_handler=None)


def plain():
    return agent(shop.USUAL)(shop.TASK)


def failing():
    return agent(shop.FAILING)(shop.TASK)


async def streamed():
    @tool
    async def issue_refund(order_id: str, amount: int):
        """Pays money back."""
        yield "paying"
        yield shop.issue_refund(order_id, amount)

    events = [event async for event in agent(shop.PARALLEL, [TOOLS[0], issue_refund]).stream_async(shop.TASK)]
    return events[-1]["result"]


def with_state():
    @tool(context=True)
    def lookup_order(order_id: str, tool_context: ToolContext) -> dict:
        """Finds an order."""
        tool_context.agent.state.set("order", order_id)
        return shop.lookup_order(order_id)

    answer = (support := agent(shop.USUAL, [lookup_order, TOOLS[1]]))(shop.TASK)
    assert support.state.get("order") == "B-7"
    return answer


def structured():
    class Outcome(pydantic.BaseModel):
        summary: str

    script = ([shop.LOOKUP], [shop.REFUND], [("Outcome", {"summary": shop.DONE})])
    return agent(script)(shop.TASK, structured_output_model=Outcome).structured_output


def sub_agent():
    script = ([("clerk", {"input": shop.TASK})], *shop.USUAL, "I refunded it.")
    return agent(script, [agent(script, name="clerk").as_tool()])(shop.TASK)


def handoff():
    script = ([("handoff_to_agent", {"agent_name": "clerk", "message": "Yours."})], "Passed on.", *shop.USUAL)
    return Swarm([agent(script, []), agent(script, name="clerk")])(shop.TASK).results["clerk"].result


shop.play(plain, failing, streamed, with_state, structured, sub_agent, handoff)
