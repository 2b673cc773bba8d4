/*
 * A name here is any text, but Prometheus rejects a whole scrape for one illegal or repeated name. So illegal
 * characters become underscores, and a name that is then taken gets a suffix computed from the original text.
 */
import { createHash } from 'node:crypto';

export type MetricType = 'counter' | 'gauge' | 'histogram';

export function legalMetricName(text: string): string {
  // OpenMetrics strips `_total`, which must leave something.
  return text.replace(/[^\w:]/gu, '_').replace(/^(?=\d|_total$)/, '_');
}

export function legalLabelName(text: string): string {
  // Two leading underscores are Prometheus's own.
  return text.replace(/\W/gu, '_').replace(/^(?=\d|$)|^__+/, '_');
}

/** The value as it will arrive: UTF-8 has no lone surrogates. */
export function legalLabelValue(value: string | number): string {
  return Buffer.from(String(value)).toString();
}

/** Appends to a name, but keeps `_total` last. */
export function withSuffix(name: string, suffix: string): string {
  return name.replace(/(_total)?$/, (total) => `_${suffix}${total}`);
}

/** `wanted` if it is free, and otherwise a variant that is the same for this `original` in every process. */
export function freeName(wanted: string, original: string, isTaken: (name: string) => boolean): string {
  let name = wanted;
  while (isTaken(name)) {
    const digest = createHash('sha256').update(original, 'utf16le').digest('hex');
    // A lone underscore and the suffix's own would make a reserved label.
    name = withSuffix(name === '_' ? '' : name, digest.slice(0, 6));
  }
  return name;
}

/** Every name that a metric takes up, in the Prometheus format or in OpenMetrics. */
export function namesUsedBy(name: string, type: string): string[] {
  if (type === 'gauge') return [name];
  if (type !== 'counter') return [name, `${name}_bucket`, `${name}_sum`, `${name}_count`];
  const stem = name.replace(/_total$/, '');
  return [stem, `${stem}_total`];
}
