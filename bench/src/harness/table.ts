/** Starts a Markdown table that is printed a row at a time, so widths are given. All but the first column is numeric. */
export function startTable(headings: readonly string[], firstWidth: number): (...cells: string[]) => void {
  const widths = headings.map((heading, i) => Math.max(heading.length, i === 0 ? firstWidth : 7));
  const print = (...cells: string[]): void => {
    const padded = widths.map((width, i) => (i === 0 ? cells[0].padEnd(width) : (cells[i] ?? '').padStart(width)));
    console.log(`| ${padded.join(' | ')} |`);
  };
  print(...headings);
  print(...widths.map((width, i) => (i === 0 ? '-'.repeat(width) : `${'-'.repeat(width - 1)}:`)));
  return print;
}

export const showMs = (ms: number): string => (ms >= 100 ? ms.toFixed(0) : ms.toPrecision(3));
export const showDuration = (ms: number): string =>
  ms >= 1 ? `${showMs(ms)} ms` : ms >= 1e-3 ? `${showMs(ms * 1e3)} µs` : `${showMs(ms * 1e6)} ns`;
export const showRatio = (ratio: number): string => (ratio < 0.1 ? ratio.toPrecision(2) : ratio.toFixed(2));
export const showShare = (share: number): string => `${(100 * share).toFixed(0)}%`;
export const showThreads = (threads: number): string => `${threads} thread${threads === 1 ? '' : 's'}`;
