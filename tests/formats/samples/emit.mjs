// Runs the AI SDK 7 with mock models, and prints its spans with Node's console exporter.
//     node emit.mjs > node-console.txt
import { OpenTelemetry } from '@ai-sdk/otel';
import { ConsoleSpanExporter, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-base';
import { NodeTracerProvider } from '@opentelemetry/sdk-trace-node';
import * as ai from 'ai';
import * as mocks from 'ai/test';
import { z } from 'zod';

const tracing = new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(new ConsoleSpanExporter())] });
tracing.register();
ai.registerTelemetry(new OpenTelemetry({ embedding: true, reranking: true, toolChoice: true, schema: true }));
globalThis.AI_SDK_LOG_WARNINGS = false;

function scripted(...parts) {
  const usage = { inputTokens: { total: 1000, noCache: 600, cacheRead: 400 }, outputTokens: { total: 5 } };
  const doGenerate = async () => {
    const part = parts.shift();
    return { content: [part], finishReason: { unified: part.text ? 'stop' : 'tool-calls' }, usage, warnings: [] };
  };
  return new mocks.MockLanguageModelV4({ modelId: 'gpt-4o-mini', doGenerate });
}

console.log('Starting the shop {port: 0}');
await tracing.getTracer('shop').startActiveSpan('order', { attributes: { 'otelreplay.case': 'kites' } }, async (order) => {
  const doEmbed = async () => ({ embeddings: [[0.125]], usage: { tokens: 3 }, warnings: [] });
  await ai.embedMany({ values: ['red kite', 'blue kite'], model: new mocks.MockEmbeddingModelV4({ maxEmbeddingsPerCall: 1, doEmbed }) });
  const doRerank = async () => ({ ranking: [{ index: 1, relevanceScore: 0.75 }] });
  await ai.rerank({ query: 'kite', documents: ['yo-yo', 'box kite'], model: new mocks.MockRerankingModelV4({ doRerank }) });
  await ai.generateText({
    model: scripted({ type: 'tool-call', toolCallId: 'c1', toolName: 'stock', input: '{"item":"kite"}' }, { type: 'text', text: 'Yes.' }),
    prompt: 'Any kites?',
    tools: { stock: ai.tool({ inputSchema: z.object({ item: z.string() }), execute: async () => ({ count: 3 }) }) },
    prepareStep: (step) => ({ toolChoice: step.stepNumber === 0 ? 'required' : 'auto' }),
    stopWhen: ai.stepCountIs(2),
  });
  await ai.generateObject({ model: scripted({ type: 'text', text: '{"price":9}' }), prompt: 'Price?', schema: z.object({ price: z.number().describe('euros') }) });
  order.end();
});
