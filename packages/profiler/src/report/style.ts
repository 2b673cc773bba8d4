/** The report's style sheet. The canvases take their colours from the page. */
export const STYLE = `
:root { color-scheme: light dark; --line: #8884; --dim: color-mix(in srgb, CanvasText 62%, Canvas); }
body { font: 14px/1.45 system-ui, sans-serif; margin: 0 auto; padding: 20px 28px 60px; max-width: 1500px; }
h1 { font-size: 22px; margin: 0; overflow-wrap: anywhere; }
h2 { font-size: 16px; margin: 0 auto 0 0; }
p { margin: 4px 0; color: var(--dim); }
p.warning { color: CanvasText; background: #f5a62333; border-left: 3px solid #f5a623; padding: 6px 10px; }
header { display: flex; flex-wrap: wrap; gap: 8px; align-items: center; margin: 22px 0 8px; }
header span { color: var(--dim); }
button, select { font: inherit; }
.track { display: grid; grid-template-columns: 170px minmax(0, 1fr); border-top: 1px solid var(--line); padding: 3px 0; }
.track > div { padding-right: 10px; overflow-wrap: anywhere; }
.track small { display: block; color: var(--dim); }
canvas { display: block; width: 100%; cursor: grab; touch-action: pan-y; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
#totals { width: 100%; }
#peaks { display: flex; flex-wrap: wrap; gap: 8px 48px; align-items: start; }
caption { text-align: left; font-weight: 600; padding: 0 8px; white-space: nowrap; }
th, td { padding: 3px 8px; text-align: left; vertical-align: top; border-bottom: 1px solid var(--line); }
td { overflow-wrap: anywhere; }
.number { text-align: right; white-space: nowrap; }
th button { border: 0; background: none; padding: 0; font-weight: 600; color: inherit; cursor: pointer; white-space: nowrap; }
th[aria-sort='ascending'] button::after { content: ' \\25b4'; }
th[aria-sort='descending'] button::after { content: ' \\25be'; }
#totals tbody tr { cursor: pointer; }
#totals tbody tr:hover, #totals tr.chosen { background: #4a90d922; }
#tooltip { position: fixed; max-width: 520px; padding: 6px 10px; pointer-events: none; white-space: pre-line;
  overflow-wrap: anywhere; background: Canvas; border: 1px solid var(--dim); border-radius: 4px; }
`;
