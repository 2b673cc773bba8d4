import { mergeConfig } from 'vitest/config';
import shared from '../vitest.config.mjs';

export default mergeConfig(shared, { test: { globalSetup: ['test/support/pack-setup.ts'] } });
