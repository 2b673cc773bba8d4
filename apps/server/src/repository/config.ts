// What the server takes from a model's config.pbtxt. Inputs and outputs are read from the model itself, and settings
// that only tune Triton are passed over.
import { basename } from 'node:path';
import { fail, invalid, quote } from '../errors.js';
import type { Batching } from '../options.js';
import { type Message, parseTextProto } from './text-proto.js';

export interface ModelConfig {
  readonly fileName: string;
  readonly batching: Batching | undefined;
  /** Picks the versions to serve from those that exist, which come highest first. */
  chooseVersions(existing: number[]): number[];
}

/** Settings that change what a request means. To pass one over would give wrong answers. */
const UNSUPPORTED = ['sequence_batching', 'ensemble_scheduling', 'batch_input', 'batch_output'];
const UNSUPPORTED_IN_PORTS = ['reshape', 'allow_ragged_batch'];
/** The ways in which protobuf's text format spells false. */
const FALSE = new Set<unknown>(['false', 'False', 'f', '0']);
const VERSION_POLICIES = ['all', 'latest', 'specific'];

const messagesIn = (message: Message | undefined, field: string): Message[] =>
  (message?.get(field) ?? []).map((value) => (typeof value === 'string' ? invalid(`${field} needs braces.`) : value));

const textsIn = (message: Message | undefined, field: string): string[] =>
  (message?.get(field) ?? []).map((value) =>
    typeof value === 'string' ? value : invalid(`${field} takes no braces.`),
  );

const numbersIn = (message: Message | undefined, field: string): number[] =>
  textsIn(message, field).map((text) =>
    /^\d{1,12}$/.test(text) ? Number(text) : invalid(`${field} must be a whole number, not ${quote(text)}.`),
  );

function checkSupport(config: Message): void {
  const other = [...textsIn(config, 'platform'), ...textsIn(config, 'backend')].find(
    (name) => !['', 'onnxruntime_onnx', 'onnxruntime'].includes(name),
  );
  if (other) fail('UNIMPLEMENTED', `the model is for ${quote(other)}, and only ONNX models are served.`);
  const ports = [...messagesIn(config, 'input'), ...messagesIn(config, 'output')];
  const isSet = (message: Message, field: string): boolean => message.get(field)?.some((x) => !FALSE.has(x)) ?? false;
  const field =
    UNSUPPORTED.find((name) => isSet(config, name)) ??
    UNSUPPORTED_IN_PORTS.find((name) => ports.some((port) => isSet(port, name)));
  if (field) fail('UNIMPLEMENTED', `${field} is not supported.`);
}

function batchingOf(config: Message): Batching | undefined {
  const [dynamic] = messagesIn(config, 'dynamic_batching');
  const [maxBatchSize = 0] = numbersIn(config, 'max_batch_size');
  const [microseconds = 0] = numbersIn(dynamic, 'max_queue_delay_microseconds');
  if (dynamic && maxBatchSize === 0) invalid('dynamic_batching needs a max_batch_size above 0.');
  return dynamic && { maxBatchSize, maxDelayMs: microseconds / 1000 };
}

function versionPolicyOf(config: Message): ModelConfig['chooseVersions'] {
  const [policy] = messagesIn(config, 'version_policy');
  const unknown = [...(policy?.keys() ?? [])].find((name) => !VERSION_POLICIES.includes(name));
  if (unknown) invalid(`version_policy takes one of ${VERSION_POLICIES.join(', ')}, not ${quote(unknown)}.`);
  if (policy?.has('all')) return (existing) => existing;
  const [specific] = messagesIn(policy, 'specific');
  const versions = numbersIn(specific, 'versions');
  const [latest = 1] = numbersIn(messagesIn(policy, 'latest')[0], 'num_versions');
  return (existing) => (specific ? versions : existing.slice(0, latest));
}

export function readConfig(text: string): ModelConfig {
  if (text.includes('\0')) invalid('it is not UTF-8. If it is UTF-16, save it as UTF-8.');
  const config = parseTextProto(text);
  checkSupport(config);
  const fileName = textsIn(config, 'default_model_filename')[0] || 'model.onnx';
  if (fileName !== basename(fileName) || fileName === '..') invalid('default_model_filename must not be a path.');
  return { fileName, batching: batchingOf(config), chooseVersions: versionPolicyOf(config) };
}
