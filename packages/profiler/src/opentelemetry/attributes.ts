import type { Activity } from '@heddle/hip-callbacks';
import type { Attributes, AttributeValue } from '@opentelemetry/api';

/** A span of the user's has its own name. Any other call is named for its op and label, as in `tasking.task resize`. */
export function spanName({ domain, op, label }: Pick<Activity, 'domain' | 'op' | 'label'>): string {
  if (!label) return `${domain}.${op}`;
  return domain === 'span' ? label : `${domain}.${op} ${label}`;
}

/** OpenTelemetry takes no nested values, so those become JSON. */
const attributeValue = (value: unknown): AttributeValue =>
  typeof value === 'object' ? JSON.stringify(value) : (value as AttributeValue);

/** Metadata keeps its own keys, so that it can follow OpenTelemetry's conventions. The rest goes under `heddle.`. */
export function spanAttributes(record: Activity): Attributes {
  const entries: [string, AttributeValue | undefined][] = [
    ...Object.entries(record.metadata ?? {}).map(([key, value]): [string, AttributeValue] => [
      key,
      attributeValue(value),
    ]),
    ...Object.entries(record.attributes).map(([name, value]): [string, number] => [`heddle.${name}`, value]),
    ['heddle.domain', record.domain],
    ['heddle.op', record.op],
    ['heddle.detail', record.detail],
    ['heddle.correlation_id', record.correlationId],
    ['heddle.external_id', record.externalId],
    ['thread.id', record.thread.id],
    ['thread.name', record.thread.name],
  ];
  return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
}
