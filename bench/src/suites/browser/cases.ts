import { Q8_ENCODER } from '../jobs/cases.js';
import { completion } from '../jobs/completion.js';
import { embedding } from '../jobs/embedding.js';
import type { Job } from '../jobs/job.js';

export interface WebJob extends Job {
  /** Whether its page is cross-origin isolated. */
  readonly isIsolated: boolean;
}

const jobs: Omit<Job, 'name'>[] = [
  { model: 'minilm-l6', dtype: 'fp32', workload: embedding(100, 1), tolerance: 1e-3 },
  { model: 'minilm-l6', dtype: 'q8', workload: embedding(100, 1), tolerance: Q8_ENCODER },
  { model: 'stories-260k', dtype: 'fp32', workload: completion(200), tolerance: 1e-3 },
];

/** Every job, in the order of the table. */
export const webJobs: readonly WebJob[] = [false, true].flatMap((isIsolated) =>
  jobs.map((job) => ({
    ...job,
    isIsolated,
    name: `${isIsolated ? 'isolated' : 'plain'} page, ${job.model} ${job.dtype}: ${job.workload.description}`,
  })),
);
