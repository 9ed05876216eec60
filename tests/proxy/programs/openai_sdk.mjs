// A plain loop on OpenAI's Node SDK, with no telemetry.
import { appendFileSync } from 'node:fs';
import OpenAI from 'openai';
import { testCase, tool } from 'otelreplay';

const { DEGREES = 18, PROMPT = 'Be brief.', DESCRIPTION = 'The weather.', BARE } = process.env;
function lookUp({ city }) {
  appendFileSync('ran.txt', 'weather\n');
  return { city, degrees: Number(DEGREES) };
}
const weather = BARE ? lookUp : tool('weather', lookUp);
const client = new OpenAI();
const parameters = { type: 'object', properties: { city: { type: 'string' } } };
const tools = [{ type: 'function', function: { name: 'weather', description: DESCRIPTION, parameters } }];

async function agent(question) {
  const messages = [{ role: 'system', content: PROMPT }, { role: 'user', content: question }];
  for (;;) {
    const { message } = (await client.chat.completions.create({ model: 'gpt-4o', messages, tools })).choices[0];
    if (!message.tool_calls) return;
    messages.push(message);
    for (const { id, function: asked } of message.tool_calls) {
      const content = JSON.stringify(await weather(JSON.parse(asked.arguments)));
      messages.push({ role: 'tool', tool_call_id: id, content });
    }
  }
}
await Promise.all([testCase('wärme', () => agent('How warm is it?')), agent('Do I need a coat?')]);
