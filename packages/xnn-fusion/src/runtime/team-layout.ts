// The memory that a team's threads share. They use one control block of the native runner for their whole life, so a
// helper that wakes late finds a later step there, or none, and never memory that has been freed.
//
// A helper reads `generation`, counts itself in `awake`, helps if its number is below `admitted`, counts itself out, and
// sleeps unless `generation` has changed since. Whoever wants helpers changes `generation` before it wakes them, so no
// wake-up is lost. To go on with fewer threads, the owner lowers `admitted` and then waits for `awake` to reach 0.
import { TEAM_ADDRESS } from './fixed-addresses.js';

export const MOST_TEAM_THREADS = 256;

/** Addresses in the heap. The single fields are 64-bit. */
export const TeamField = {
  generation: TEAM_ADDRESS,
  awake: TEAM_ADDRESS + 8,
  admitted: TEAM_ADDRESS + 16,
  isClosed: TEAM_ADDRESS + 24,
  /** The CPU that the helpers are being kept off, or -1, and the one that the leader is on now. */
  avoidedCpu: TEAM_ADDRESS + 32,
  leaderCpu: TEAM_ADDRESS + 40,
  /**
   * A step table with only an `exit` in it. Given that, the leader wakes the helpers and returns, as `Team.post` needs.
   */
  noSteps: TEAM_ADDRESS + 64,
  cpuSet: TEAM_ADDRESS + 128,
  /** The system's 32-bit id of each helper, once it has started. */
  threadIds: TEAM_ADDRESS + 256,
  control: TEAM_ADDRESS + 256 + 4 * MOST_TEAM_THREADS,
} as const;
