import type { Command } from 'commander';
import type { OcrFlags } from '../ocr/demo.js';
import { addSessionFlags } from '../session-flags.js';

export function addOcrCommand(program: Command): void {
  const command = program
    .command('ocr')
    .description('read one line of text from a picture, and show where the time went')
    .argument('[picture]', 'a picture of one line of text (default: a sample)')
    .option('--model <file>', "a text recogniser in ONNX (default: PaddleOCR's PP-OCRv4)")
    .option('--alphabet <file>', "the recogniser's characters, one a line (default: PP-OCRv4's)")
    .option('--trace <file>', 'where to write the trace', 'trace.json');
  // The engine is imported only when it is needed, so that `--help` is quick.
  addSessionFlags(command).action(async (picture: string | undefined, flags: OcrFlags) => {
    const { runOcr } = await import('../ocr/demo.js');
    await runOcr(picture, flags);
  });
}
