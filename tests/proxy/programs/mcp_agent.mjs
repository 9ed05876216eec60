// An agent whose one tool is on an MCP server. The client passes almost no variables on to the wrapper.
import { writeFileSync } from 'node:fs';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import OpenAI from 'openai';

const [command, ...args] = process.argv.slice(2);
const mcp = new Client({ name: 'agent', version: '1' }), openai = new OpenAI();
await mcp.connect(new StdioClientTransport({ command, args }));
const tools = (await mcp.listTools()).tools.map(({ name, description, inputSchema }) => ({
  type: 'function', function: { name: `mcp__sky__${name}`, description, parameters: inputSchema },
}));
const messages = [{ role: 'user', content: 'How warm is it?' }];
const ask = async () => (await openai.chat.completions.create({ model: 'gpt-4o', messages, tools })).choices[0].message;
try {
  const message = await ask(), [{ id, function: asked }] = message.tool_calls;
  const result = await mcp.callTool({ name: asked.name.split('__')[2], arguments: JSON.parse(asked.arguments) });
  writeFileSync('kept.json', JSON.stringify(result.content));
  messages.push(message, { role: 'tool', tool_call_id: id, content: result.content[0].text });
  await ask();
} finally {
  await mcp.close();
}
