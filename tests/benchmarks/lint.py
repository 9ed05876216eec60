"""For a folder of tool lists, prints the token estimate, a tokenizer's count and 30 sample findings."""

import json
import random
import statistics
import sys
from collections import defaultdict
from itertools import zip_longest
from pathlib import Path

import tiktoken

from otelreplay.lint.scoring import lint
from otelreplay.lint.tool_lists import read_tool_list
from otelreplay.lint.words import tokens


def main(folder):
    lists = [read_tool_list(path) for path in sorted(Path(folder).rglob("*.json"))]
    encoding, ratios = tiktoken.get_encoding("o200k_base"), []
    for tool in (tool for listed in lists for tool in listed.tools):
        sent = {"name": tool.name, "description": tool.description, "parameters": tool.schema}
        ratios.append(
            tokens(tool) / len(encoding.encode(json.dumps(sent, ensure_ascii=False, separators=(",", ":"))))
        )
    print(f"{len(ratios)} tools; estimate over count: {min(ratios):.2f} to {max(ratios):.2f}", end=", ")
    print(f"median {statistics.median(ratios):.2f}")
    by_rule = defaultdict(list)
    for tool in (tool for listed in lint(lists).lists for tool in listed.tools):
        for finding in tool.findings:
            by_rule[finding.rule].append(f"{finding.rule} {tool.name}: {finding.message}")
    print({rule: len(found) for rule, found in sorted(by_rule.items())})
    chance = random.Random(2)
    for found in by_rule.values():
        chance.shuffle(found)
    # Take findings from each rule in turn, since the commonest rule would otherwise fill the sample.
    turns = zip_longest(*(by_rule[rule] for rule in sorted(by_rule)))
    print(*sorted([line for turn in turns for line in turn if line][:30]), sep="\n")


if __name__ == "__main__":
    main(sys.argv[1])
