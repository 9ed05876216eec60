// A scripted model behind OpenAI's chat API. `node model.mjs COMMAND...` runs a command that can reach it.
import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';

function reply(messages) {
  const [order_id] = JSON.stringify(messages).match(/[A-Z]-\d{4}/);
  const [order, refund] = messages.filter((m) => m.role === 'tool').map((m) => JSON.parse(m.content));
  if (refund) return { content: `I have refunded $${refund.refunded} for order ${order_id}.` };
  const [name, values] = order ? ['issue_refund', { order_id, amount: order.total }] : ['lookup_order', { order_id }];
  const call = { name, arguments: JSON.stringify(values) };
  return { content: null, tool_calls: [{ id: `call_${randomUUID()}`, type: 'function', function: call }] };
}

const server = createServer(async (request, response) => {
  const { model, messages } = await json(request);
  const message = { role: 'assistant', ...reply(messages) };
  const choices = [{ index: 0, message, finish_reason: message.tool_calls ? 'tool_calls' : 'stop' }];
  const usage = { prompt_tokens: 120, completion_tokens: 15, total_tokens: 135 };
  response.setHeader('content-type', 'application/json');
  response.end(JSON.stringify({ id: `chatcmpl-${randomUUID()}`, object: 'chat.completion', model, choices, usage }));
});

server.listen(0, '127.0.0.1', () => {
  const env = { ...process.env, OPENAI_BASE_URL: `http://127.0.0.1:${server.address().port}/v1` };
  const [command, ...values] = process.argv.slice(2);
  spawn(command, values, { env, stdio: 'inherit' }).on('exit', (code) => process.exit(code ?? 1));
});
