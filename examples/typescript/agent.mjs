// A support agent on the Vercel AI SDK, with OpenTelemetry.
import { openai } from '@ai-sdk/openai';
import { OpenTelemetry } from '@ai-sdk/otel';
import { OTLPTraceExporter } from '@opentelemetry/exporter-trace-otlp-http';
import { BatchSpanProcessor, NodeTracerProvider } from '@opentelemetry/sdk-trace-node';
import { generateText, registerTelemetry, stepCountIs, tool } from 'ai';
import { testCase, tools } from 'otelreplay';
import { z } from 'zod';

const provider = new NodeTracerProvider({ spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter())] });
provider.register();
registerTelemetry(new OpenTelemetry());

const shop = tools({
  lookup_order: tool({
    description: 'Look up an order.',
    inputSchema: z.object({ order_id: z.string() }),
    // The planted regression gives the total in cents.
    execute: async ({ order_id }) => ({ order_id, total: process.env.PLANT_REGRESSION ? 8400 : 84 }),
  }),
  issue_refund: tool({
    description: 'Refund an order.',
    inputSchema: z.object({ order_id: z.string(), amount: z.number() }),
    execute: async ({ order_id, amount }) => {
      console.log(`(really refunding ${amount} for ${order_id})`);
      return { refunded: amount };
    },
  }),
});

for (const order of ['A-1042', 'B-2077']) {
  const { text } = await testCase(`refund ${order}`, () =>
    generateText({
      model: openai.chat('gpt-4o-mini'),
      instructions: 'You are a support agent.',
      prompt: `Please refund order ${order}.`,
      tools: shop,
      stopWhen: stepCountIs(5),
    }),
  );
  console.log(text);
}
await provider.shutdown();
