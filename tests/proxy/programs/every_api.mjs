// Calls each API through its maker's SDK, plain and streamed, and writes down what came back.
import { writeFileSync } from 'node:fs';
import Anthropic from '@anthropic-ai/sdk';
import { GoogleGenAI } from '@google/genai';
import OpenAI from 'openai';

const openai = new OpenAI(), anthropic = new Anthropic(), gemini = new GoogleGenAI({}).models;
const say = (name) => `${process.env.SAY ?? 'Hello'} from ${name}`;
const messages = (name) => [{ role: 'user', content: say(name) }];
async function all(stream, part = (each) => each) {
  const parts = [];
  for await (const each of await stream) parts.push(part(each));
  return parts;
}
const results = [];
for (const call of [
  () => openai.chat.completions.create({ model: 'gpt-4o', messages: messages('chat') }),
  () => all(openai.chat.completions.create({ model: 'gpt-4o', messages: messages('a chat stream'), stream: true })),
  () => openai.responses.create({ model: 'gpt-4o', input: say('responses') }),
  () => all(openai.responses.create({ model: 'gpt-4o', input: say('a response stream'), stream: true })),
  () => openai.embeddings.create({ model: 'text-embedding-3-small', input: say('vectors'), encoding_format: 'float' }),
  () => anthropic.messages.create({ model: 'claude', max_tokens: 9, messages: messages('messages') }),
  () => all(anthropic.messages.create({ model: 'claude', max_tokens: 9, messages: messages('a stream'), stream: true })),
  async () => (await gemini.generateContent({ model: 'gemini-2.5-flash', contents: say('gemini') })).text,
  () => all(gemini.generateContentStream({ model: 'gemini-2.5-flash', contents: say('its stream') }), (c) => c.text),
]) {
  results.push(await call().catch((error) => ({ failed: error.status, message: error.message })));
}
writeFileSync('kept.json', JSON.stringify(results));
