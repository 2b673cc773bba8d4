import type { TraceData } from '../trace/data.js';
import { findRuns } from '../trace/runs.js';
import { partsOf } from './parts.js';
import { STYLE } from './style.js';
import { subjectOf } from './subject.js';

/** `page/main.ts` with all that it imports. The build fills it in. */
declare const PAGE_SCRIPT: string;

const escapeText = (text: string): string => text.replace(/[&<>]/g, (character) => `&#${character.charCodeAt(0)};`);

/**
 * The text of the report, a part at a time. It loads nothing, and its policy forbids that too.
 * @param program The name of the program, with which the default title begins.
 * @param chosenTitle Takes the place of the default title, which then stands under it.
 */
export function* reportHtml(trace: TraceData, program?: string, chosenTitle?: string): Generator<string> {
  const runs = findRuns(trace.events);
  const subject = subjectOf(trace.events, runs);
  const title = String(chosenTitle ?? ([program, subject].filter(Boolean).join(': ') || 'Heddle profile'));
  yield `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'">
<title>${escapeText(title)}</title>
<style>${STYLE}</style>
<h1>${escapeText(title)}</h1>
<noscript>This report needs JavaScript.</noscript>
`;
  for (const part of partsOf(trace, runs, chosenTitle === undefined ? undefined : subject)) {
    // Without a "<", no name can end the element.
    yield `<script type="application/json">${JSON.stringify(part).replaceAll('<', '\\u003c')}</script>\n`;
  }
  yield `<script>${PAGE_SCRIPT}</script>\n</html>\n`;
}
