import shop
from crewai import LLM, Agent, Crew, Task
from crewai.tools import BaseTool, tool


class Refund(BaseTool):
    name: str = "Issue Refund"
    description: str = "Pays money back."

    def _run(self, order_id: str, amount: int) -> str:
        return shop.issue_refund(order_id, amount)


def agent(script, tools=None, role="Support", stream=False, **options):
    llm = LLM(model=f"openai/{shop.MODEL}", base_url=shop.url(*script), stream=stream)
    tools = [tool(shop.lookup_order), Refund()] if tools is None else tools
    return Agent(role=role, goal="Help", backstory=shop.PROMPT, llm=llm, tools=tools, **options)


def crew(*agents, **options):
    task = Task(description=shop.TASK, expected_output="A sentence.", agent=agents[0])
    return Crew(agents=list(agents), tasks=[task], **options)


def plain():
    return crew(agent(shop.USUAL)).kickoff()


def failing():
    return agent(shop.FAILING).kickoff(shop.TASK)


async def streamed():
    return await crew(agent(shop.PARALLEL, [tool(one) for one in shop.ASYNC_TOOLS], stream=True)).akickoff()


def in_text():
    support = agent([*shop.react(shop.LOOKUP, shop.REFUND), f"Thought: Done.\nFinal Answer: {shop.DONE}"])
    vars(support.llm)["supports_function_calling"] = lambda: False
    return crew(support).kickoff()


def cached():
    return crew(agent([[shop.LOOKUP], [shop.REFUND], [shop.REFUND], shop.DONE]), cache=True).kickoff()


def sub_agent():
    delegate = ("delegate_work_to_coworker", {"task": shop.TASK, "context": "None.", "coworker": "Clerk"})
    script = ([delegate], *shop.USUAL, "I refunded it.")
    return crew(agent(script, [], allow_delegation=True), agent(script, role="Clerk")).kickoff()


shop.play(plain, failing, streamed, in_text, cached, sub_agent)
