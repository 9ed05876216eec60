import agents
import openai
import shop

if shop.HAS_OPENINFERENCE:  # it reads the SDK's own tracing, which must send nothing out
    agents.tracing.processors.default_exporter().endpoint = "http://127.0.0.1:9"
    agents.set_tracing_disabled(False)
LOOKUP = agents.function_tool(shop.lookup_order)


def pay(*args):
    return shop.issue_refund("B-7", 1)


def agent(script, tools, name="support", **options):
    model = agents.OpenAIResponsesModel(
        "gpt-5", openai.AsyncOpenAI(base_url=shop.url(*script), max_retries=0)
    )
    return agents.Agent(name=name, model=model, instructions=shop.PROMPT, tools=tools, **options)


async def ask(root):
    return (await agents.Runner.run(root, shop.TASK)).final_output


async def using(tool, item):
    return await ask(agent([[shop.LOOKUP], item, shop.DONE], [LOOKUP, tool]))


async def plain():
    return await ask(agent(shop.USUAL, [LOOKUP, agents.function_tool(shop.issue_refund)]))


async def handoff():
    script = ([("transfer_to_clerk", {})], *shop.PARALLEL)
    clerk = agent(script, [LOOKUP, agents.function_tool(shop.issue_refund)], "clerk")
    return await ask(agent(script, [], handoffs=[clerk]))


async def shell():
    async def execute(request):
        return agents.ShellResult(output=[agents.ShellCommandOutput(stdout=pay())])

    return await using(
        agents.ShellTool(executor=execute), {"type": "shell_call", "action": {"commands": ["pay"]}}
    )


async def local_shell():
    action = {"type": "exec", "command": ["pay"], "env": {}}
    return await using(agents.LocalShellTool(executor=pay), {"type": "local_shell_call", "action": action})


async def patch():
    class Editor:
        create_file = update_file = delete_file = pay

    item = {"type": "apply_patch_call", "operation": {"type": "delete_file", "path": "debt.txt"}}
    return await using(agents.ApplyPatchTool(editor=Editor()), item)


async def computer():
    class Screen(agents.Computer):
        click = double_click = drag = keypress = move = scroll = type = wait = pay

        def screenshot(self):
            return "aW1hZ2U="

    action = {"type": "click", "x": 1, "y": 2, "button": "left"}
    item = {"type": "computer_call", "action": action, "pending_safety_checks": []}
    return await using(agents.ComputerTool(Screen()), item)


async def custom():
    tool = agents.CustomTool(name="sql", description="Runs SQL.", on_invoke_tool=pay)
    return await using(tool, {"type": "custom_tool_call", "name": "sql", "input": "DELETE FROM debts"})


shop.play(plain, handoff, shell, local_shell, patch, computer, custom)
