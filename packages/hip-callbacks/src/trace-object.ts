import { inspect } from 'node:util';
import { HeddleError, optionChecker } from '@heddle/types';
import { TRACING } from '#tracing';
import type { Body } from './calls/new-call.js';
import { defineDomain, type Domain } from './domain.js';
import { checkName } from './table/definition.js';

/** The op of an API that is itself a function. */
const OWN_CALL = '()';

/** The ops of a traced `Api`: the names of its methods, and `'()'` if it can be called. */
export type MethodName<Api> =
  | { [K in keyof Api & string]: NonNullable<Api[K]> extends (...args: never[]) => unknown ? K : never }[keyof Api &
      string]
  | (Api extends (...args: never[]) => unknown ? '()' : never);

/** Settings of `traceObject()`. */
export interface TraceObjectOptions<Api = Record<string, () => unknown>> {
  /** The methods whose last argument is an error-first callback. Their calls last until they call back. */
  readonly callbackStyle?: readonly MethodName<Api>[];
}

const checkOptions = optionChecker<TraceObjectOptions>('traceObject()', { callbackStyle: true });

/** `call`, `apply` and `bind` keep the view as their receiver, so that a call made through them is traced. */
const CALLING = new Set<unknown>([Function.prototype.call, Function.prototype.apply, Function.prototype.bind]);

const domains = new WeakMap<object, Domain>();

/** `Object.prototype` or `Function.prototype`, of any realm. */
function isBuiltInPrototype(holder: object): boolean {
  if (typeof holder === 'function') return Object.hasOwn(holder, Symbol.hasInstance) && Object.hasOwn(holder, 'bind');
  return Object.getPrototypeOf(holder) === null && Object.hasOwn(holder, '__defineGetter__');
}

function isClass(fn: object): boolean {
  return Object.hasOwn(fn, 'prototype') && /^class\b/.test(Function.prototype.toString.call(fn));
}

/** Sorted, so that op ids do not depend on the order of assignment. No getter is run, so each counts as a method. */
function methodNames(api: object): string[] {
  const seen = new Set(['', 'constructor']);
  const names = typeof api === 'function' && !isClass(api) ? [OWN_CALL] : [];
  for (let holder = api; holder && !isBuiltInPrototype(holder); holder = Object.getPrototypeOf(holder)) {
    for (const name of Object.getOwnPropertyNames(holder)) {
      if (seen.has(name)) continue;
      seen.add(name);
      const { get, value } = Object.getOwnPropertyDescriptor(holder, name) ?? {};
      if (get || (typeof value === 'function' && !isClass(value))) names.push(name);
    }
  }
  return names.sort();
}

/**
 * A proxy must report its target's frozen properties unchanged, so the target is an empty stand-in and every trap goes
 * to the API. `inspect` skips traps, and is sent there by the stand-in's prototype.
 */
function standInFor(api: object): object {
  const standIn = typeof api === 'function' ? function () {}.bind(undefined) : {};
  return Object.setPrototypeOf(standIn, { [inspect.custom]: () => api });
}

function viewOf(api: object, domain: Domain, callbackStyle: readonly string[]): object {
  const wrap = (op: string, body: Body): Body =>
    callbackStyle.includes(op) ? domain.wrapCallbackStyle(op, body) : domain.wrap(op, body);
  const ops = new Set<string | symbol>(domain.ops);
  const methods = new Map<string | symbol, { original: Body; shown: Body }>();
  const originals = new WeakMap<object, Body>();

  /** Private fields and internal slots are on the API, so it is the receiver. A chain of calls stays on the view. */
  function invoke(body: Body, self: unknown, args: unknown[]): unknown {
    const result = Reflect.apply(body, self === view ? api : self, args);
    return result === api ? view : result;
  }

  // A proxy of the function keeps its own properties, such as `realpath.native`, and lets `new` through.
  function forward(key: string | symbol, original: Body): Body {
    if (key === 'constructor' || isClass(original) || CALLING.has(original)) return original;
    const body = ops.has(key) ? wrap(key as string, original) : original;
    const shown: Body = new Proxy(original, {
      apply: (_, self, args) => invoke(body, self, args),
      construct: (_, args, newTarget) => Reflect.construct(original, args, newTarget === shown ? original : newTarget),
    });
    originals.set(shown, original);
    return shown;
  }

  function show(key: string | symbol, value: unknown): unknown {
    if (typeof value !== 'function') return value;
    let method = methods.get(key);
    if (method?.original !== value) {
      methods.set(key, (method = { original: value as Body, shown: forward(key, value as Body) }));
    }
    return method.shown;
  }

  /** Putting back a method that was read from the view must not trace it twice. */
  const unwrap = (value: unknown): unknown => originals.get(value as object) ?? value;
  const ownCall = ops.has(OWN_CALL) && typeof api === 'function' ? wrap(OWN_CALL, api as Body) : (api as Body);

  const view: object = new Proxy(standInFor(api), {
    get: (_, key) => show(key, Reflect.get(api, key)),
    set: (_, key, value, receiver) => Reflect.set(api, key, unwrap(value), receiver === view ? api : receiver),
    has: (_, key) => Reflect.has(api, key),
    deleteProperty: (_, key) => Reflect.deleteProperty(api, key),
    ownKeys: () => Reflect.ownKeys(api),
    getOwnPropertyDescriptor(_, key) {
      const found = Reflect.getOwnPropertyDescriptor(api, key);
      // Only what the stand-in has may be called non-configurable.
      return found && { ...found, ...('value' in found && { value: show(key, found.value) }), configurable: true };
    },
    defineProperty: (_, key, wanted) =>
      wanted.configurable !== false &&
      Reflect.defineProperty(api, key, 'value' in wanted ? { ...wanted, value: unwrap(wanted.value) } : wanted),
    getPrototypeOf: () => Reflect.getPrototypeOf(api),
    setPrototypeOf: (_, prototype) => Reflect.setPrototypeOf(api, prototype),
    preventExtensions: () => false,
    apply: (_, self, args) => invoke(ownCall, self, args),
    construct: (_, args, newTarget) =>
      Reflect.construct(api as Body, args, newTarget === view ? (api as Body) : newTarget),
  });
  return view;
}

function callbackStyleMethods(name: string, ops: readonly string[], options?: { callbackStyle?: unknown }): string[] {
  checkOptions(options);
  const methods = options?.callbackStyle ?? [];
  if (!Array.isArray(methods)) {
    throw new HeddleError(
      'INVALID_ARGUMENT',
      `callbackStyle must be an array of method names, not ${inspect(methods)}.`,
    );
  }
  for (const method of methods) {
    if (ops.includes(method)) continue;
    throw new HeddleError(
      'INVALID_ARGUMENT',
      `The object for "${name}" has no method ${inspect(method)}. Remove it from callbackStyle.`,
    );
  }
  return [...methods];
}

/**
 * A view of `api` whose methods, own and inherited, are the ops of the domain `name`. `api` is not changed, so calls
 * that do not go through the view, such as its own, are not traced. Objects with the same methods may share a name.
 *
 * @example
 * const files = traceObject(await import('node:fs/promises'), 'fs');
 * domainOf(files).setCallback('readFile', (call) => console.log(call.phase, call.args));
 */
export function traceObject<Api extends object>(
  api: Api,
  name: string,
  options?: TraceObjectOptions<NoInfer<Api>>,
): Api {
  if (Object(api) !== api) {
    throw new HeddleError('INVALID_ARGUMENT', `traceObject() takes an object or a function, not ${inspect(api)}.`);
  }
  checkName('A domain', name);
  const ops = methodNames(api);
  if (ops.length === 0) {
    throw new HeddleError('INVALID_ARGUMENT', `The object for "${name}" has no methods. Trace the one that has them.`);
  }
  const callbackStyle = callbackStyleMethods(name, ops, options);
  const domain = defineDomain(name, ops);
  const view = TRACING ? viewOf(api, domain, callbackStyle) : api;
  domains.set(view, domain);
  return view as Api;
}

/** The domain of an object that `traceObject()` returned. */
export function domainOf<Api extends object>(traced: Api): Domain<MethodName<Api>> {
  const domain = domains.get(traced);
  if (domain) return domain as Domain<never>;
  throw new HeddleError(
    'INVALID_ARGUMENT',
    `domainOf() takes what traceObject() returned, not ${inspect(traced, { depth: -1 })}.`,
  );
}
