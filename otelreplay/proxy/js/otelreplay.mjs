// Lets otelreplay's proxy record and answer a program's tools. Without the proxy it changes nothing.
import { AsyncLocalStorage } from 'node:async_hooks';
import { randomUUID } from 'node:crypto';

const proxy = process.env.OTELREPLAY_PROXY;
const place = new AsyncLocalStorage(); // the headers that name the current case and tool call
const usualFetch = globalThis.fetch;
let declared = Promise.resolve();

if (proxy) {
  // A model call waits until the proxy knows the wrapped tools, and tells it which case it belongs to.
  globalThis.fetch = async (resource, options) => {
    if (!String(resource?.url ?? resource).startsWith(`${proxy}/`)) return usualFetch(resource, options);
    const headers = new Headers(options?.headers ?? resource.headers);
    for (const [name, value] of Object.entries(place.getStore() ?? {})) headers.set(name, value);
    await declared;
    return usualFetch(resource, { ...options, headers });
  };
}

export function testCase(name, run) {
  if (!proxy) return run();
  return place.run({ 'otelreplay-case': encodeURIComponent(name), 'otelreplay-trial': randomUUID() }, run);
}

export function tool(name, run) {
  if (typeof name !== 'string' || typeof run !== 'function') {
    throw new TypeError("otelreplay: give a name and a function, as in tool('lookup_order', lookupOrder)");
  }
  if (!proxy) return run;
  declare([name]);
  return function (...values) {
    const input = values.length > 1 ? values : values[0];
    return call({ name, arguments: input }, () => run.apply(this, values));
  };
}

export function tools(all) {
  if (!proxy) return all;
  const names = Object.keys(all).filter((name) => typeof all[name].execute === 'function');
  declare(names);
  const wrapped = names.map((name) => {
    const execute = (input, options) =>
      call({ name, arguments: input, call_id: options?.toolCallId }, () => last(all[name].execute(input, options)));
    return [name, { ...all[name], execute }];
  });
  return { ...all, ...Object.fromEntries(wrapped) };
}

function declare(names) {
  // If this fails, the proxy treats the tools as unwrapped, and a replay stops before they are asked for.
  declared = Promise.all([declared, post('tools', { names }).catch(() => {})]).then(() => {});
}

async function call(start, run) {
  const decision = await post('calls', { ...start, arguments: encode(start.arguments ?? {}) });
  if (decision.action === 'return') return decode(decision.value);
  if (decision.action !== 'run') throw Object.assign(new Error(decision.error.message), decision.error);
  let value;
  try {
    value = await place.run({ ...place.getStore(), 'otelreplay-parent': decision.id }, run);
  } catch (error) {
    const message = String(error?.message ?? error);
    await report(decision.id, { error: { name: String(error?.name ?? 'Error'), message } });
    throw error;
  }
  await report(decision.id, described(value));
  return value;
}

// The tool has run, so a failure here must not hide its result. The proxy marks the run as incomplete.
const report = (id, end) => post(`calls/${id}`, end).catch(() => {});

async function post(route, message) {
  const response = await usualFetch(`${proxy}/otelreplay/v1/${route}`, {
    method: 'POST',
    headers: { 'content-type': 'application/json', ...place.getStore() },
    body: JSON.stringify(message),
  });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error.message);
  return answer;
}

// An AI SDK tool may yield preliminary results. The last one is what the model is given.
async function last(result) {
  if (!result?.[Symbol.asyncIterator]) return result;
  let value;
  for await (value of result);
  return value;
}

function described(value) {
  const hidden = [];
  const encoded = encode(value, hidden);
  return hidden.length ? { opaque: hidden[0] } : { value: encoded };
}

const DECODERS = {
  undefined: () => undefined,
  number: Number,
  bigint: BigInt,
  Date: (text) => new Date(text),
  URL: (text) => new URL(text),
  Map: (pairs) => new Map(pairs),
  Set: (items) => new Set(items),
  Buffer: (text) => Buffer.from(text, 'base64'),
  Uint8Array: (text) => new Uint8Array(Buffer.from(text, 'base64')),
};

// Returns JSON, with a tag on each value that JSON would change. `hidden` gets the types that it cannot hold.
function encode(value, hidden = [], above = []) {
  const tagged = (type, content) => ({ $js: type, value: content });
  const inner = (item) => encode(item, hidden, [...above, value]);
  if (value === null || ['string', 'boolean'].includes(typeof value) || Number.isFinite(value)) return value;
  if (['undefined', 'number', 'bigint'].includes(typeof value)) return tagged(typeof value, String(value));
  const type = value.constructor?.name ?? 'Object';
  if (typeof value === 'object' && !above.includes(value)) {
    if (Array.isArray(value)) return value.map(inner);
    if (value instanceof Date || value instanceof URL) return tagged(value instanceof URL ? 'URL' : 'Date', value.toJSON());
    if (value instanceof Map || value instanceof Set) return tagged(value instanceof Map ? 'Map' : 'Set', inner([...value]));
    if (value instanceof Uint8Array) {
      return tagged(Buffer.isBuffer(value) ? 'Buffer' : 'Uint8Array', Buffer.from(value).toString('base64'));
    }
    if (typeof value.toJSON === 'function') return inner(value.toJSON());
    const fields = Object.entries(value).filter(([, item]) => item !== undefined);
    const isPlain = [null, Object.prototype].includes(Object.getPrototypeOf(value));
    const isRecord = fields.length > 0 && Object.prototype.toString.call(value) === '[object Object]';
    if (isPlain || isRecord) return Object.fromEntries(fields.map(([key, item]) => [key, inner(item)]));
  }
  hidden.push(type);
  return `<${type} object at 0x0>`; // comparisons know that such a text hides its data
}

function decode(value) {
  if (Array.isArray(value)) return value.map(decode);
  if (value === null || typeof value !== 'object') return value;
  if (Object.hasOwn(DECODERS, value.$js ?? '')) return DECODERS[value.$js](decode(value.value));
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, decode(item)]));
}
