/**
 * Wraps a function, so that a recording keeps its result and a replay does not run it.
 * `name` is the name by which the model calls the tool. Always await the wrapped function.
 */
export function tool<Arguments extends unknown[], Result>(
  name: string,
  run: (...values: Arguments) => Result,
): (...values: Arguments) => Result | Promise<Awaited<Result>>;

/** Wraps each tool of the AI SDK's `tools` object that has an `execute` function. */
export function tools<Tools extends Record<string, object>>(all: Tools): Tools;

/** Marks all that `run` does as one trial of the named case. */
export function testCase<Result>(name: string, run: () => Result): Result;
