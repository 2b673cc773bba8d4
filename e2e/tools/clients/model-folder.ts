// Lays out a BERT model as transformers.js expects to find it.
import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import path from 'node:path';

/** Links the model in `source` into `folder`, beside a WordPiece tokenizer that knows `words` and single letters. */
export function writeModelFolder(folder, source, words) {
  const special = ['[PAD]', '[UNK]', '[CLS]', '[SEP]'];
  const letters = [...'abcdefghijklmnopqrstuvwxyz'].flatMap((letter) => [letter, `##${letter}`]);
  const pieces = [...new Set([...special, ...letters, ...words])];
  const files = {
    'config.json': { model_type: 'bert', hidden_size: 384, max_position_embeddings: 512 },
    'tokenizer_config.json': { tokenizer_class: 'BertTokenizer', pad_token: '[PAD]', model_max_length: 128 },
    'tokenizer.json': {
      added_tokens: special.map((content, id) => ({ id, content, special: true })),
      normalizer: { type: 'BertNormalizer', lowercase: true },
      pre_tokenizer: { type: 'BertPreTokenizer' },
      post_processor: { type: 'BertProcessing', cls: ['[CLS]', 2], sep: ['[SEP]', 3] },
      decoder: { type: 'WordPiece', prefix: '##' },
      model: {
        type: 'WordPiece',
        unk_token: '[UNK]',
        continuing_subword_prefix: '##',
        vocab: Object.fromEntries(pieces.map((piece, id) => [piece, id])),
      },
    },
  };
  mkdirSync(path.join(folder, 'onnx'), { recursive: true });
  for (const [name, content] of Object.entries(files)) writeFileSync(path.join(folder, name), JSON.stringify(content));
  for (const name of ['model.onnx', 'weights.bin']) {
    symlinkSync(path.resolve(source, name), path.join(folder, 'onnx', name));
  }
}
