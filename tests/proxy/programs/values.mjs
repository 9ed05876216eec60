// Checks that a wrapped tool gives back what the real one gave.
import assert from 'node:assert/strict';
import { appendFileSync } from 'node:fs';
import { testCase, tool, tools } from 'otelreplay';

const ran = (value) => (appendFileSync('ran.txt', 'tool\n'), value);
const rich = {
  day: new Date(0), big: 2n ** 70n, map: new Map([['a', new Set([1])]]), bytes: Buffer.from('hi'), nan: NaN,
  $type: 'mine', list: [null, undefined], cut: 'ok',
};
const inner = tool('inner', () => ran(1));
const streaming = tools({ count: { async *execute() { yield 1; yield ran(2); } }, manual: {} });
await testCase('values', async () => {
  assert.deepEqual(await tool('rich', () => ran(rich))(), rich);
  assert.equal(await tool('nothing', () => ran())(1, 2), undefined);
  assert.equal(await tool('outer', async () => (await inner()) + 1)(), 2);
  await assert.rejects(async () => tool('fails', () => { throw ran(new RangeError('too far')); })(), { name: 'RangeError', message: 'too far' });
  if (process.env.OTELREPLAY_PROXY) assert.equal(await streaming.count.execute({}), 2);
  if (process.env.OPAQUE) await tool('fetches', () => ran(new Response('hidden')))();
});
