import { inspect } from 'node:util';
import { HeddleError, optionChecker } from '@heddle/types';
import { MAX_ATTRIBUTES } from '../recording/records.js';
import type { OpDescription } from './op.js';

/** The optional parts of a domain's definition. */
export interface DomainOptions<Op extends string = string> {
  /** The domain's number, for an API that has one. By default it is a hash of the name. */
  readonly id?: number;
  /** The ops' numbers, by name or in the order of the ops. By default they count from 0. */
  readonly opIds?: Readonly<Record<Op, number>> | readonly number[];
  /** For each op, the names of up to four numbers that its calls carry, such as `['flops', 'bytes']`. */
  readonly attributes?: Readonly<Partial<Record<Op, readonly string[]>>>;
}

const checkOptions = optionChecker<DomainOptions>('defineDomain()', { id: true, opIds: true, attributes: true });

const defined = new Map<string, readonly OpDescription[]>();

/** The ops of a domain, if this thread has defined it. */
export function definedOps(domain: string): readonly OpDescription[] | undefined {
  return defined.get(domain);
}

function refuse(message: string): never {
  throw new HeddleError('INVALID_ARGUMENT', message);
}

export function checkName(what: string, name: unknown): asserts name is string {
  if (typeof name !== 'string' || name === '')
    refuse(`${what} must be a name that is not empty, not ${inspect(name)}.`);
}

function checkNames(what: string, names: unknown): asserts names is readonly string[] {
  if (!Array.isArray(names)) refuse(`${what} must be an array of names, not ${inspect(names)}.`);
  for (const name of names) checkName(`${what}: each`, name);
  checkDistinct(what, names);
}

function checkDistinct(what: string, values: readonly unknown[]): void {
  const repeat = values.find((value, i) => values.indexOf(value) !== i);
  if (repeat !== undefined) refuse(`${what} hold ${inspect(repeat)} twice. Make them distinct.`);
}

function checkId(what: string, id: unknown): number {
  if (typeof id === 'number' && Number.isSafeInteger(id) && id >= 0) return id;
  refuse(`${what} must be a whole number, 0 or more, not ${inspect(id)}.`);
}

export function unknownOp(ops: readonly OpDescription[], op: unknown): HeddleError {
  const shown = ops.slice(0, 12).map((description) => description.op);
  const more = ops.length > shown.length ? ` and ${ops.length - shown.length} more` : '';
  return new HeddleError(
    'INVALID_ARGUMENT',
    `The domain "${ops[0].domain}" has no op ${inspect(op)}. Its ops are ${shown.join(', ')}${more}.`,
  );
}

/** FNV-1a, in 30 bits so that it is a small integer: the same in every thread and every run, with nothing shared. */
function hash(name: string): number {
  let state = 0x811c9dc5;
  for (let i = 0; i < name.length; i++) state = Math.imul(state ^ name.charCodeAt(i), 0x01000193);
  return state >>> 2;
}

function describeOps(domain: string, ops: readonly string[], options: DomainOptions): OpDescription[] {
  checkName('A domain', domain);
  const owner = `the domain "${domain}"`;
  checkNames(`The ops of ${owner}`, ops);
  if (ops.length === 0) refuse(`The domain "${domain}" has no ops. Name at least one.`);
  checkOptions(options);
  const { id = hash(domain), opIds = [...ops.keys()], attributes = {} } = options;
  const domainId = checkId(`The id of ${owner}`, id);
  const ids = Array.isArray(opIds) ? opIds : ops.map((op) => (opIds as Record<string, number>)[op]);
  if (Array.isArray(attributes)) refuse(`The attributes of ${owner} go under an op: { ${ops[0]}: ['bytes'] }.`);

  const descriptions = ops.map((op, i) => {
    const names = (Object.hasOwn(attributes, op) && attributes[op]) || [];
    checkNames(`The attributes of ${domain}.${op}`, names);
    if (names.length > MAX_ATTRIBUTES) {
      refuse(`${domain}.${op} has ${names.length} attributes. Keep ${MAX_ATTRIBUTES}, and put the rest in metadata.`);
    }
    return { domain, domainId, op, opId: checkId(`The id of ${domain}.${op}`, ids[i]), attributes: [...names] };
  });
  checkDistinct(`The op ids of ${owner}`, ids);
  for (const op of Object.keys(attributes)) if (!ops.includes(op)) throw unknownOp(descriptions, op);
  return descriptions;
}

/** Checks a definition, also against an earlier one of the same name on this thread. */
export function define(domain: string, ops: readonly string[], options: DomainOptions): readonly OpDescription[] {
  const descriptions = describeOps(domain, ops, options);
  const earlier = defined.get(domain) ?? descriptions;
  if (JSON.stringify(earlier) !== JSON.stringify(descriptions)) {
    refuse(
      `The domain "${domain}" is already defined with other ops, ids or attributes. Use one definition, or rename.`,
    );
  }
  defined.set(domain, earlier);
  return earlier;
}
