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

  # Native code on the platforms that `.ci/run` can only emulate, or cannot run at all.
  platforms:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04-arm, platform: linux arm64 }
          - { runner: macos-15, platform: darwin arm64 }
          - { runner: macos-15-intel, platform: darwin x64 }
          - { runner: windows-2022, platform: win32 x64 }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: 22
          cache: npm
      - run: npm ci --ignore-scripts
      - run: npm run build
      - run: node scripts/foreign/program.mjs ${{ matrix.platform }}
      - run: npm test -w @heddle/xnn-fusion -- random-graphs symbolic-graphs narrow-weights accuracy native-runner
