# Copy to .github/workflows/agent.yml. Replace OWNER with the owner of your otelreplay repository,
# and main with a commit.
name: Agent
on: pull_request

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    env:
      OPENAI_API_KEY: unused # a locked replay calls no model, but the client asks for a key
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: python -m pip install -r requirements.txt pytest
      - uses: OWNER/otelreplay/.github/actions/gate@main
        with:
          command: pytest
