/** The report's style sheet. The canvases take their colours from the page. */
export const STYLE = `
:root { color-scheme: light dark; --line: #8884; --dim: color-mix(in srgb, CanvasText 62%, Canvas); --tint: #4a90d922; }
[hidden] { display: none !important; }
html { scroll-padding-bottom: 90px; }
body { font: 14px/1.45 system-ui, sans-serif; margin: 0 auto; padding: 20px 28px 90px; max-width: 1500px; overflow-wrap: anywhere; }
h1 { font-size: 22px; margin: 0; }
h2 { font-size: 16px; margin: 0 auto 0 0; }
h3 { font-size: 14px; margin: 8px 0 2px; }
p { margin: 4px 0; color: var(--dim); }
small, header span { color: var(--dim); }
header { display: flex; flex-wrap: wrap; gap: 8px; align-items: center; margin: 22px 0 8px; }
button, select, input { font: inherit; max-width: 100%; }
ul, ol { list-style: none; margin: 0; padding: 0; }

#findings { margin-top: 12px; }
#findings p { color: inherit; }
#findings .warning { background: #f5a62333; border-left: 3px solid #f5a623; padding: 6px 10px; }
code { font: 13px ui-monospace, monospace; background: #8882; border-radius: 3px; padding: 1px 3px; }
.bar { display: flex; gap: 1px; margin-bottom: 8px; font-size: 12px; line-height: 20px; color: #111; }
.bar span { flex-basis: 0; min-width: 1px; overflow: hidden; text-overflow: ellipsis; white-space: nowrap; text-indent: 5px; background: #ccc; }
.bar :nth-child(1) { background: #e8c07d; }
.bar :nth-child(2) { background: #c5aee8; }
.bar :nth-child(3) { background: #9cc7ee; }
.bar :nth-child(4) { background: #8fd0a5; }

.track { display: grid; grid-template-columns: 170px minmax(0, 1fr); border-top: 1px solid var(--line); padding: 3px 0; }
.track > div { padding-right: 10px; line-height: 18px; }
.track small { display: block; }
.track canvas { display: block; width: 100%; cursor: grab; touch-action: pan-y; }
#tooltip { position: fixed; z-index: 1; max-width: min(520px, 85vw); padding: 6px 10px; pointer-events: none;
  white-space: pre-line; background: Canvas; border: 1px solid var(--dim); border-radius: 4px; }

#details { margin: 6px 0; padding: 10px 14px; background: var(--tint); border-radius: 4px; }
#details header { margin: 0; }
#details .lists { display: flex; flex-wrap: wrap; gap: 0 32px; }
#details .lists > div { flex: 1 1 380px; min-width: 0; }
#details ol { max-height: 300px; overflow-y: auto; }
#details li button { border: 0; background: none; padding: 0; color: LinkText; cursor: pointer; text-align: left; user-select: text; }
#picked { position: fixed; inset: auto 0 0; display: flex; flex-wrap: wrap; gap: 6px 8px; align-items: center;
  padding: 8px 28px; background: Canvas; border-top: 1px solid var(--dim); }
#picked span { flex: 1; min-width: 0; overflow: hidden; text-overflow: ellipsis; white-space: nowrap; }
#picked canvas { width: 100%; height: 12px; background: #8882; image-rendering: pixelated; }

table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
caption { text-align: left; font-weight: 600; padding: 0 8px; }
th, td { padding: 3px 8px; text-align: left; vertical-align: top; border-bottom: 1px solid var(--line); }
.number { text-align: right; white-space: nowrap; }
th button { border: 0; background: none; padding: 0; font-weight: 600; color: inherit; cursor: pointer; white-space: nowrap; }
th[aria-sort='ascending'] button::after { content: ' \\25b4'; }
th[aria-sort='descending'] button::after { content: ' \\25be'; }
#totals { width: 100%; }
#totals td:first-child { min-width: 16em; }
#totals td[data-title='Kind'], #totals td[data-title='Source'] { min-width: 10em; }
#totals td[data-title='Source'] { font-size: 12px; line-height: 20px; word-break: break-all; }
#totals tbody tr:hover { background: #8881; }
#totals tbody tr[aria-current] { background: var(--tint); box-shadow: inset 3px 0 #4a90d9; }
#peaks { display: flex; flex-wrap: wrap; gap: 8px 48px; align-items: start; }
#peaks table { min-width: min(24em, 100%); }

/* Too narrow for the columns: each row becomes a card, whose figures carry their own titles. */
@media (max-width: 1050px) {
  #totals, #totals thead, #totals tbody { display: block; }
  #totals tr { display: flex; flex-wrap: wrap; gap: 0 11px; font-size: 13px; padding: 6px 8px; border-bottom: 1px solid var(--line); }
  #totals th, #totals td { padding: 0; border: 0; text-align: left; }
  #totals td:not(.number) { flex-basis: 100%; color: var(--dim); font-size: 12px; }
  #totals td:first-child { min-width: 0; color: inherit; font-size: inherit; font-weight: 600; }
  #totals td.number::before { content: attr(data-title); display: block; font-size: 11px; color: var(--dim); }
  #totals td:empty { display: none; }
}
/* Too narrow for a track's name to stand beside it. */
@media (max-width: 700px) {
  body, #picked { padding-inline: 12px; }
  h1 { font-size: 18px; }
  header:has(#shown) h2 { flex-basis: 100%; }
  #shown { margin-right: auto; }
  .track { display: block; }
  .track small { display: inline; margin-left: 8px; }
}
`;
