# Runs the tests of files, locks and processes on each system. The other tests assume Linux in places.
name: systems

on:
  pull_request:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - name: Keep the fixtures' line endings
        run: git config --global core.autocrlf false
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install uv
      - run: uv pip install --system --constraints constraints.txt --editable . hypothesis pytest pytest-asyncio
      - run: >-
          python -m pytest
          tests/capture/test_long_running.py
          tests/cases/test_time_limit.py
          tests/formats/test_files.py
          tests/formats/test_limits.py
          tests/formats/test_sending.py
          tests/lint/test_pages.py
          tests/store/test_damaged_journals.py
          tests/store/test_store.py
          tests/store/test_windows.py
