name: Checks

on:
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: 22
          cache: npm
      # The test of these workflows installs actionlint with it.
      - uses: mamba-org/setup-micromamba@v2
      - run: npm ci --ignore-scripts
      - run: .ci/run
