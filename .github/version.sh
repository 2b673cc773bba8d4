#!/usr/bin/env bash
# Turns the pending changesets into versions and changelogs, and brings the lock file into step.
set -euo pipefail
cd "$(dirname "$0")/.."

npx --no changeset version
npm install --package-lock-only --ignore-scripts
