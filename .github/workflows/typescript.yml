# Gates the TypeScript example. A project of your own commits its baseline, and needs only the last step.
name: typescript

on:
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    env:
      OPENAI_API_KEY: unused # a locked replay calls no model, but the client asks for a key
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: actions/setup-node@v5
        with:
          node-version: "22"
      - run: python -m pip install .
      - name: Install the agent, and record its baseline from the scripted model
        working-directory: examples/typescript
        run: |
          npm install --no-save --install-links "$(python -m otelreplay.proxy)"
          node model.mjs otelreplay record --proxy --run main -- node agent.mjs
          otelreplay baseline set support main
      - uses: ./.github/actions/gate
        with:
          command: otelreplay replay support --proxy -- node agent.mjs
          working-directory: examples/typescript
