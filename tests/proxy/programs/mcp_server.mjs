// An MCP server over stdio, or over HTTP if it is given `http`. It notes in ran.txt what it does.
import { randomUUID } from 'node:crypto';
import { appendFileSync, readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { StdioServerTransport } from '@modelcontextprotocol/sdk/server/stdio.js';
import { z } from 'zod';

function server() {
  appendFileSync('ran.txt', 'started\n');
  const made = new McpServer({ name: 'sky', version: '1' });
  made.registerTool('weather', { description: 'The weather.', inputSchema: { city: z.string() } }, ({ city }) => {
    appendFileSync('ran.txt', 'weather\n');
    return { content: [{ type: 'text', text: `${readFileSync('degrees.txt')} degrees in ${city}` }] };
  });
  return made;
}

if (process.argv[2] === 'http') {
  const { StreamableHTTPServerTransport } = await import('@modelcontextprotocol/sdk/server/streamableHttp.js');
  let transport;
  const http = createServer(async (request, response) => {
    if (request.headers.authorization !== 'Bearer a-token') return response.writeHead(401).end();
    if (!request.headers['mcp-session-id']) {
      transport = new StreamableHTTPServerTransport({ sessionIdGenerator: randomUUID });
      await server().connect(transport);
    }
    await transport.handleRequest(request, response);
  }).listen(0, '127.0.0.1', () => console.log(`http://127.0.0.1:${http.address().port}/mcp`));
} else {
  await server().connect(new StdioServerTransport());
}
