import json

import openai
import shop


def plain():
    client = openai.OpenAI(base_url=shop.url(*shop.USUAL), max_retries=0)
    functions = {tool.__name__: tool for tool in shop.TOOLS}
    offered = [{"type": "function", "function": {"name": name}} for name in functions]
    messages = [{"role": "system", "content": shop.PROMPT}, {"role": "user", "content": shop.TASK}]
    while True:
        reply = (
            client.chat.completions.create(model=shop.MODEL, messages=messages, tools=offered)
            .choices[0]
            .message
        )
        if not reply.tool_calls:
            return reply.content
        messages.append(reply)
        for call in reply.tool_calls:
            result = functions[call.function.name](**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": json.dumps(result)})


shop.play(plain)
