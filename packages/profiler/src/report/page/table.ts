// The sortable table of totals, for one category at a time.
import type { Row } from '../data.js';
import { element, heading, numberCell, showCount, showNumber, showShare, showTime } from './elements.js';
import type { View } from './view.js';

interface Column {
  readonly title: string;
  value(row: Row): number | string;
  /** Set for a number. `total` is the time of the whole category. */
  show?(value: number, total: number): string;
}

const showRate = (rate: number): string => (rate > 0 ? showNumber(rate) : '');
const MOST_ROWS = 1000;
const MOST_SOURCES = 3;

const columns: readonly Column[] = [
  { title: 'Time', value: ({ ns }) => ns, show: showTime },
  { title: 'Share', value: ({ ns }) => ns, show: showShare },
  { title: 'Calls', value: ({ count }) => count, show: (count) => count.toLocaleString('en') },
  { title: 'GFLOP/s', value: ({ flops, ns }) => flops / (ns || Infinity), show: showRate },
  { title: 'GB/s', value: ({ bytes, ns }) => bytes / (ns || Infinity), show: showRate },
  { title: 'Name', value: ({ name }) => name },
  { title: 'Source nodes', value: ({ sources }) => sources.join(', ') },
];

function cellOf(column: Column, row: Row, total: number): HTMLElement {
  const value = column.value(row);
  if (typeof value === 'number') return numberCell(column.show?.(value, total) ?? '');
  const sources = column === columns.at(-1) ? [...new Set(value.split(', '))] : [];
  if (sources.length <= MOST_SOURCES) return element('td', {}, value);
  const summary = element('summary', {}, `${sources[0]} and ${sources.length - 1} more`);
  return element('td', {}, element('details', {}, summary, sources.join(', ')));
}

export function totalsTable(rows: readonly Row[], view: View): HTMLElement[] {
  if (rows.length === 0) return [];
  const categories = [...new Set(rows.map(({ category }) => category))].sort();
  const select = element('select', { ariaLabel: 'Kind of event' }, ...categories.map((name) => new Option(name, name)));
  // What counts its arithmetic is a kernel, and comes first.
  select.value = (rows.find(({ flops }) => flops > 0) ?? rows[0]).category;
  const [body, footnote, head] = [element('tbody'), element('p'), heading('', select)];
  let [sorted, direction] = [columns[0], -1];

  const render = (): void => {
    const shown = [...rows.entries()].filter(([, { category }]) => category === select.value);
    const total = shown.reduce((sum, [, { ns }]) => sum + ns, 0);
    shown.sort(
      ([, a], [, b]) =>
        direction * (Number(sorted.value(a) > sorted.value(b)) - Number(sorted.value(a) < sorted.value(b))),
    );
    const lines = shown.slice(0, MOST_ROWS).map(([index, row]) => {
      const line = element(
        'tr',
        { className: index === view.chosen ? 'chosen' : '' },
        ...columns.map((column) => cellOf(column, row, total)),
      );
      line.onclick = ({ target }) => {
        if ((target as Element).closest('details')) return;
        view.chosen = view.chosen === index ? undefined : index;
        view.redraw();
        render();
      };
      return line;
    });
    body.replaceChildren(...lines);
    head.firstChild?.replaceWith(element('h2', {}, shown.some(([, { flops }]) => flops > 0) ? 'Kernels' : 'Calls'));
    footnote.textContent =
      shown.length > MOST_ROWS ? `${showCount(shown.length - MOST_ROWS, 'more row')} in this order.` : '';
    headers.forEach(
      (header, i) => (header.ariaSort = columns[i] !== sorted ? null : direction > 0 ? 'ascending' : 'descending'),
    );
  };

  const headers = columns.map((column) => {
    const onclick = (): void => {
      direction = column === sorted ? -direction : column.show ? -1 : 1;
      sorted = column;
      render();
    };
    return element('th', { className: column.show ? 'number' : '' }, element('button', { onclick }, column.title));
  });
  select.onchange = render;
  render();
  return [
    head,
    element('table', { id: 'totals' }, element('thead', {}, element('tr', {}, ...headers)), body),
    footnote,
  ];
}
