/*
 * Native bindings refuse a proxy in place of their own objects, so objects are traced in place: each gets a prototype
 * of traced methods that inherits from its own. Other devices, and the implementation's classes, are left as they are.
 */
import { inspect } from 'node:util';
import { HeddleError, optionChecker } from '@heddle/types';
import { Account, type LocalStat, release } from './account.js';
import { describer, type Kind, MAKES, METHODS, webgpuDomain, type WebGpuOp } from './ops.js';
import { bufferBytes, type BufferShape, type Limits, textureBytes, type TextureShape } from './sizes.js';

/** Settings of `traceDevice()`. */
export interface TraceDeviceOptions {
  /** Counts the device's buffers and textures: `deviceStat('Allocated', 0)` from `@heddle/mem-stats`, say. */
  readonly stat?: LocalStat;
}

const checkOptions = optionChecker<TraceDeviceOptions>('traceDevice()', { stat: true });

/** The parts of `GPUDevice` that are needed, so that users need no particular package of WebGPU types. */
interface Device {
  readonly queue: object;
  readonly limits: Limits;
  readonly lost: Promise<unknown>;
}

type Method = (this: object, ...args: unknown[]) => unknown;

/** For each traced device, its account if it has one. */
const devices = new WeakMap<object, Account | undefined>();

/** A view or a bind group keeps memory in use after the user drops the object that it is counted by. */
const uses = new WeakMap<object, unknown>();

function boundResources(descriptor: unknown): unknown[] {
  const { entries } = descriptor as { entries: unknown };
  if (!Array.isArray(entries)) return [];
  return entries.map(({ resource }: { resource?: { buffer?: unknown } }) => resource?.buffer ?? resource);
}

/** What follows a call that did not throw, whether or not anything is listening. */
const AFTER: Partial<Record<WebGpuOp, (self: object, result: object, first: unknown) => void>> = {
  'device.createBuffer': (device, buffer) =>
    devices.get(device)?.charge(buffer, bufferBytes(buffer as BufferShape, (device as Device).limits)),
  'device.createTexture': (device, texture) =>
    devices.get(device)?.charge(texture, textureBytes(texture as TextureShape, (device as Device).limits)),
  'device.createBindGroup': (device, group, descriptor) => {
    if (devices.get(device)) uses.set(group, boundResources(descriptor));
  },
  'device.destroy': (device) => devices.get(device)?.close(),
  'texture.createView': (texture, view) => uses.set(view, texture),
  'texture.destroy': release,
  'buffer.destroy': release,
};

function tracedMethod(op: WebGpuOp, original: Method): Method {
  const made = MAKES[op];
  const after = AFTER[op];
  function followed(this: object, ...args: unknown[]): unknown {
    const result = original.apply(this, args) as object;
    if (made) instrument(result, made);
    after?.(this, result, args[0]);
    return result;
  }
  Object.defineProperties(followed, { name: { value: original.name }, length: { value: original.length } });
  return webgpuDomain.wrap(op, made || after ? followed : original, describer(op));
}

const tracedPrototypes = new WeakMap<object, object>();

function instrument(target: object, kind: Kind): void {
  const original = Object.getPrototypeOf(target) as Record<string, unknown>;
  let traced = tracedPrototypes.get(original);
  if (!traced) {
    traced = Object.create(original) as object;
    for (const name of METHODS[kind]) {
      if (typeof original[name] !== 'function') continue;
      const value = tracedMethod(`${kind}.${name}` as WebGpuOp, original[name] as Method);
      Object.defineProperty(traced, name, { value, writable: true, configurable: true });
    }
    tracedPrototypes.set(original, traced);
  }
  Object.setPrototypeOf(target, traced);
}

function isDevice(value: unknown): boolean {
  const device = value as Partial<Device & { createBuffer: unknown }> | null | undefined;
  return typeof device?.createBuffer === 'function' && Boolean(device.queue && device.limits && device.lost);
}

/**
 * Traces a `GPUDevice`, its queue, and the buffers, textures, encoders and passes that it makes from now on, in
 * `webgpuDomain`. Returns the same device.
 *
 * @example
 * const device = traceDevice(await adapter.requestDevice(), { stat: deviceStat('Allocated', 0) });
 */
export function traceDevice<D extends Device>(device: D, options: TraceDeviceOptions = {}): D {
  checkOptions(options);
  const { stat } = options;
  if (!isDevice(device)) {
    throw new HeddleError(
      'INVALID_ARGUMENT',
      `traceDevice() takes a GPUDevice, not ${inspect(device, { depth: 0 })}. Await adapter.requestDevice().`,
    );
  }
  if (stat !== undefined && typeof stat?.updateLocal !== 'function') {
    throw new HeddleError(
      'INVALID_ARGUMENT',
      `The stat option must be a stat, such as deviceStat('Allocated', 0), not ${inspect(stat)}.`,
    );
  }
  if (devices.has(device)) {
    throw new HeddleError('FAILED_PRECONDITION', 'This GPUDevice is traced already. Call traceDevice() once for it.');
  }
  const account = stat && new Account(stat);
  devices.set(device, account);
  instrument(device, 'device');
  instrument(device.queue, 'queue');
  if (account) void device.lost.then(() => account.close());
  return device;
}
