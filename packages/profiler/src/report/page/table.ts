// The table of totals: the kernels of one run, all events, or those of one kind. It sorts, filters and picks rows.
import type { Row } from '../data.js';
import { showCount } from '../format.js';
import { cellOf, type Column, columns, KIND, TIME } from './columns.js';
import { element, heading } from './elements.js';
import type { Model } from './model.js';
import type { Picking } from './picking.js';

const MOST_ROWS = 1000;

/** One choice of the menu above the table. */
interface Listing {
  readonly name: string;
  readonly title: string;
  readonly caption: string;
  readonly rows: readonly Row[];
  /** The time that shares are parts of. */
  readonly wholeNs: number;
  readonly showsKind?: boolean;
}

function listingsOf({ rows, kernels, summary: { duration, kernelRuns } }: Model): Listing[] {
  const calls = {
    title: 'Calls',
    caption:
      'Time is how long at least one call was open, so calls that overlap count once. Share is its part of the whole profile.',
    wholeNs: duration,
  };
  const ofKernels = {
    name: kernelRuns ? 'Kernels of one run' : 'Kernels',
    title: 'Kernels',
    caption: kernelRuns ? `Time and calls are for one run of each model: the mean of ${kernelRuns}.` : '',
    rows: kernels,
    wholeNs: kernels.reduce((sum, { ns }) => sum + ns, 0),
  };
  const categories = [...new Set(rows.map(({ category }) => category))].sort();
  return [
    ...(kernels.length > 0 ? [ofKernels] : []),
    { ...calls, name: 'All events', rows, showsKind: true },
    ...categories.map((name) => ({ ...calls, name, rows: rows.filter(({ category }) => category === name) })),
  ];
}

/** Whether a row's name, kind and sources hold every word, in any case. */
function matches({ name, category, sources }: Row, words: readonly string[]): boolean {
  const text = words.length > 0 ? `${name} ${category} ${sources.join(' ')}`.toLowerCase() : '';
  return words.every((word) => text.includes(word));
}

function lineOf(row: Row, cells: readonly HTMLElement[], picking: Picking): HTMLElement {
  const line = element('tr', { tabIndex: -1 }, ...cells);
  line.onclick = ({ target }) => {
    // A drag that selects text ends in a click too.
    if (!(target as Element).closest('details') && !getSelection()?.toString()) picking.toggleRow(row.index);
  };
  line.onkeydown = (event) => {
    if (event.target !== line) return;
    if (event.key === 'Enter' || event.key === ' ') picking.toggleRow(row.index);
    else if (event.key === 'ArrowDown') (line.nextElementSibling as HTMLElement | null)?.focus();
    else if (event.key === 'ArrowUp') (line.previousElementSibling as HTMLElement | null)?.focus();
    else return;
    event.preventDefault();
  };
  return line;
}

export function totalsTable(model: Model, picking: Picking): HTMLElement[] {
  if (model.rows.length === 0) return [];
  const listings = listingsOf(model);
  const select = element(
    'select',
    { ariaLabel: 'Kind of event' },
    ...listings.map(({ name }) => new Option(name, name)),
  );
  const filter = element('input', { type: 'search', placeholder: 'Filter', ariaLabel: 'Filter the table' });
  const head = heading('', filter, select);
  const caption = element('p');
  const headerRow = element('tr');
  const body = element('tbody');
  const footnote = element('p', { id: 'footnote' });
  let lines = new Map<number, HTMLElement>();
  let sorted = TIME;
  let direction = -1;

  const headers = new Map<Column, HTMLElement>();
  for (const column of columns) {
    const onclick = (): void => {
      direction = column === sorted ? -direction : column.show ? -1 : 1;
      sorted = column;
      renderRows();
    };
    const sorter = element('button', { onclick, title: column.hint ?? '' }, column.title);
    headers.set(column, element('th', { className: column.show ? 'number' : '' }, sorter));
  }

  const columnsOf = ({ rows, showsKind }: Listing): Column[] =>
    columns.filter((column) => (column === KIND ? showsKind : !column.isOptional || rows.some(column.value)));

  // Picking changes no element but its attribute, so that the focus and any selected text stay.
  function markPicked(): void {
    for (const [index, line] of lines) line.ariaCurrent = index === picking.current?.row ? 'true' : null;
  }

  function renderRows(): void {
    const listing = listings[select.selectedIndex];
    const words = filter.value.toLowerCase().split(/\s+/).filter(Boolean);
    const rows = listing.rows.filter((row) => matches(row, words));
    const { value } = sorted;
    rows.sort((a, b) => direction * (Number(value(a) > value(b)) - Number(value(a) < value(b))));
    const shown = columnsOf(listing);
    const cellsOf = (row: Row): HTMLElement[] => shown.map((column) => cellOf(column, row, listing.wholeNs));
    lines = new Map(rows.slice(0, MOST_ROWS).map((row) => [row.index, lineOf(row, cellsOf(row), picking)]));
    body.replaceChildren(...lines.values());
    // The Tab key stops at the first row alone, and the arrow keys go on from there.
    body.rows[0]?.setAttribute('tabindex', '0');
    markPicked();
    if (rows.length > MOST_ROWS)
      footnote.textContent = `${showCount(rows.length - MOST_ROWS, 'more row')} in this order.`;
    else
      footnote.textContent =
        words.length > 0 ? `${rows.length} of ${showCount(listing.rows.length, 'row')} shown.` : '';
    for (const [column, header] of headers)
      header.ariaSort = column !== sorted ? null : direction > 0 ? 'ascending' : 'descending';
  }

  function renderListing(): void {
    const listing = listings[select.selectedIndex];
    (head.firstChild as Node).textContent = listing.title;
    caption.textContent = listing.caption;
    headerRow.replaceChildren(...columnsOf(listing).map((column) => headers.get(column) as HTMLElement));
    renderRows();
  }

  select.onchange = renderListing;
  filter.oninput = renderRows;
  picking.onChange(markPicked);
  renderListing();
  return [head, caption, element('table', { id: 'totals' }, element('thead', {}, headerRow), body), footnote];
}
