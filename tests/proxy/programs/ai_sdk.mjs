// An agent on the Vercel AI SDK. Variables change what it does.
import { appendFileSync } from 'node:fs';
import { openai } from '@ai-sdk/openai';
import { generateText, registerTelemetry, stepCountIs, streamText, tool } from 'ai';
import { tools } from 'otelreplay';
import { z } from 'zod';

const { DEGREES = 18, PROMPT = 'Be brief.', DESCRIPTION = 'The weather.', STREAM, SILENT, BARE } = process.env;
let provider;
if (!SILENT) {
  const { BatchSpanProcessor, NodeTracerProvider } = await import('@opentelemetry/sdk-trace-node');
  const { OTLPTraceExporter } = await import('@opentelemetry/exporter-trace-otlp-http');
  provider = new NodeTracerProvider({ spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter())] });
  provider.register();
  registerTelemetry(new (await import('@ai-sdk/otel')).OpenTelemetry());
}
const own = {
  weather: tool({
    description: DESCRIPTION,
    inputSchema: z.object({ city: z.string() }),
    async execute({ city }) {
      appendFileSync('ran.txt', 'weather\n');
      return { city, degrees: Number(DEGREES) };
    },
  }),
};
await Promise.all(
  ['How warm is it?', 'Do I need a coat?'].map(async (prompt) => {
    const options = { instructions: PROMPT, prompt, tools: BARE ? own : tools(own), stopWhen: stepCountIs(3) };
    await (await (STREAM ? streamText : generateText)({ model: openai.chat('gpt-4o'), ...options })).text;
  }),
);
await provider?.shutdown();
