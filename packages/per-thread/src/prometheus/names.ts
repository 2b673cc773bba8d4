/*
 * A name here is any text, but Prometheus rejects a whole scrape for one illegal or repeated name. So illegal
 * characters become underscores, and a name that is then taken gets a suffix computed from the original text.
 */
import { createHash } from 'node:crypto';

export function legalMetricName(text: string): string {
  // OpenMetrics strips `_total` from a counter's name, so a name that is only `_total` gets a prefix.
  return text.replace(/[^\w:]/gu, '_').replace(/^(?=\d|_total$)/, '_');
}

export function legalLabelName(text: string): string {
  // Prometheus reserves the label names that start with two underscores.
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
    // The name `_` is dropped, since with a suffix it would start with two underscores, which is reserved.
    name = withSuffix(name === '_' ? '' : name, digest.slice(0, 6));
  }
  return name;
}

/** A counter's name without `_total`, which is the name of its family in OpenMetrics. */
export function counterStem(name: string): string {
  return name.replace(/_total$/, '');
}

/**
 * Every name that a metric takes up. OpenMetrics also reserves `_created` for each counter, histogram and summary,
 * whether or not it has such a sample, and its parsers reject a scrape in which another metric has that name.
 */
export function namesUsedBy(name: string, type: string, isOpenMetrics: boolean): string[] {
  if (type === 'gauge') return [name];
  const stem = type === 'counter' ? counterStem(name) : name;
  const suffixes = type === 'counter' ? ['', '_total'] : ['', '_bucket', '_sum', '_count'];
  return [...suffixes, ...(isOpenMetrics ? ['_created'] : [])].map((suffix) => stem + suffix);
}
