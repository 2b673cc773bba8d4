#!/usr/bin/env node
import '@heddle/cli/bin/heddle.js';
