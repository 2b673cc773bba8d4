/** Where bytes are counted. A device dies with its thread, so its share is local to that thread. */
export interface LocalStat {
  updateLocal(delta: number): void;
}

interface Charge {
  readonly account: Account;
  bytes: number;
}

const charges = new WeakMap<object, Charge>();
const collected = new FinalizationRegistry<Charge>((charge) => charge.account.refund(charge));

/** One device's share of a stat. It refers to neither the device nor its resources, so both can be collected. */
export class Account {
  /** Undefined once the device is gone. */
  #stat: LocalStat | undefined;
  #bytes = 0;

  constructor(stat: LocalStat) {
    this.#stat = stat;
  }

  charge(resource: object, bytes: number): void {
    if (!this.#stat || bytes === 0) return;
    this.#stat.updateLocal(bytes);
    this.#bytes += bytes;
    const charge = { account: this, bytes };
    charges.set(resource, charge);
    collected.register(resource, charge);
  }

  /** Destruction may be repeated, and collection follows it, so only the first refund counts. */
  refund(charge: Charge): void {
    if (charge.bytes === 0) return;
    this.#stat?.updateLocal(-charge.bytes);
    this.#bytes -= charge.bytes;
    charge.bytes = 0;
  }

  close(): void {
    this.#stat?.updateLocal(-this.#bytes);
    this.#stat = undefined;
  }
}

/** Stops counting a buffer or texture. */
export function release(resource: object): void {
  const charge = charges.get(resource);
  charge?.account.refund(charge);
}
