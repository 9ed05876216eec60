import { testCase, tool, tools } from 'otelreplay';

const double = tool('double', (n: number) => n * 2);
export const four: number = await testCase('a', () => double(2));
export const text: string = tools({ a: { description: 'x' } }).a.description;
// @ts-expect-error The wrapper keeps the function's parameters.
double('2');
