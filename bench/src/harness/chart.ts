/** One set of bars: a speed ratio for each case that has one. */
export interface Series {
  readonly name: string;
  readonly ratios: ReadonlyMap<string, number>;
}

const COLOURS = ['#0072b2', '#56b4e9', '#e69f00', '#009e73', '#cc79a7', '#d55e00'];

// Sizes in pixels.
const WIDTH = 760;
const LEFT_MARGIN = 150;
const RIGHT_MARGIN = 50;
const BAR_HEIGHT = 11;
const GROUP_GAP = 9;
const LINE_HEIGHT = 18;

const escape = (text: string): string => text.replace(/[&<>]/g, (character) => `&#${character.charCodeAt(0)};`);
const label = (x: number, y: number, text: string, more = ''): string =>
  `<text x="${x.toFixed(1)}" y="${y}"${more}>${escape(text)}</text>`;
const box = (x: number, y: number, width: number, series: number): string =>
  `<rect x="${x}" y="${y}" width="${width.toFixed(1)}" height="${BAR_HEIGHT - 1}" fill="${COLOURS[series % COLOURS.length]}"/>`;

/** An SVG picture of speed ratios, with a group of bars for each case and a line at 1. */
export function drawRatios(title: string, series: readonly Series[]): string {
  const cases = [...new Set(series.flatMap(({ ratios }) => [...ratios.keys()]))];
  const most = Math.max(1, ...series.flatMap(({ ratios }) => [...ratios.values()]));
  const scale = (WIDTH - LEFT_MARGIN - RIGHT_MARGIN) / most;
  const top = LINE_HEIGHT * (series.length + 2);
  const pitch = BAR_HEIGHT * series.length + GROUP_GAP;
  const bottom = top + pitch * cases.length;

  const legend = series.flatMap(({ name }, i) => [
    box(LEFT_MARGIN, LINE_HEIGHT * (i + 2) - 9, BAR_HEIGHT, i),
    label(LEFT_MARGIN + 16, LINE_HEIGHT * (i + 2), name),
  ]);
  const groups = cases.flatMap((name, row) => [
    label(LEFT_MARGIN - 8, top + row * pitch + (pitch - GROUP_GAP) / 2 + 4, name, ' text-anchor="end"'),
    ...series.flatMap(({ ratios }, i) => {
      const ratio = ratios.get(name);
      const y = top + row * pitch + i * BAR_HEIGHT;
      return ratio === undefined
        ? []
        : [
            box(LEFT_MARGIN, y, ratio * scale, i),
            label(LEFT_MARGIN + ratio * scale + 4, y + 9, ratio.toFixed(2), ' font-size="10"'),
          ];
    }),
  ]);
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${bottom + LINE_HEIGHT}" width="${WIDTH}" font-family="sans-serif" font-size="12">`,
    '<rect width="100%" height="100%" fill="white"/>',
    label(LEFT_MARGIN, LINE_HEIGHT - 2, title, ' font-weight="bold"'),
    ...legend,
    ...groups,
    `<path d="M${(LEFT_MARGIN + scale).toFixed(1)} ${top - 4}V${bottom}" stroke="black" stroke-dasharray="3 3"/>`,
    label(LEFT_MARGIN + scale, bottom + 12, 'as fast as the peer', ' text-anchor="middle"'),
    '</svg>\n',
  ].join('\n');
}
