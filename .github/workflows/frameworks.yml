# Finds a framework's release that breaks an adapter, and a lower bound that is too low.
name: frameworks

on:
  schedule:
    - cron: "23 5 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  newest:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install uv
      - run: python tests/frameworks/run.py --newest

  lowest:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: pip install uv
      - name: Install the lowest versions, and the tests' packages beside them
        run: |
          uv venv
          uv pip install --resolution lowest-direct --requirements pyproject.toml
          uv pip freeze > "$RUNNER_TEMP/lowest.txt"
          uv pip install --constraints "$RUNNER_TEMP/lowest.txt" --editable '.[demo]' \
            aiohttp anthropic brotli hypothesis junitparser pytest pytest-asyncio pytest-xdist pyyaml
      # At its attribute limit, SDK 1.45 drops other attributes than later ones do, which changes one message.
      - run: >-
          .venv/bin/pytest -m "not slow" tests/{baselines,capture,checks,cli,content,formats,playback}
          --deselect "tests/capture/test_processor.py::test_content_that_a_limit_cut_never_passes[limits1]"
