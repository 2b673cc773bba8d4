// A small language model continues a story, and the page shows each word as it comes. This is plain transformers.js: the
// alias in vite.config.js makes Heddle its engine.
import { env, pipeline, TextStreamer } from '@huggingface/transformers';

/* global document */

const MOST_TOKENS = 300;

const [form, opening, varied, button, story, status] = [
  'form',
  '#opening',
  '#varied',
  'button',
  '#story',
  '#status',
].map((selector) => document.querySelector(selector));

env.allowRemoteModels = false;
env.allowLocalModels = true;
env.localModelPath = `${import.meta.env.BASE_URL}models/`;

async function write(generate) {
  story.textContent = '';
  // The streamer's first call is for the opening.
  let tokens = -1;
  const start = performance.now();
  const streamer = new TextStreamer(generate.tokenizer, {
    callback_function: (text) => story.append(text),
    token_callback_function() {
      const seconds = (performance.now() - start) / 1000;
      status.textContent = `${++tokens} tokens, ${Math.round(tokens / seconds)} a second`;
    },
  });
  // The model was trained with a token that begins the text, which the pipeline leaves out unless it is asked.
  const options = { max_new_tokens: MOST_TOKENS, do_sample: varied.checked, top_k: 5, add_special_tokens: true };
  await generate(opening.value.trim(), { ...options, streamer });
}

const generator = pipeline('text-generation', 'stories-260k', { dtype: 'fp32' });

async function start() {
  button.disabled = true;
  try {
    await write(await generator);
  } catch (error) {
    status.textContent = `The story failed: ${error.message}`;
  }
  button.disabled = false;
}

form.addEventListener('submit', (event) => {
  event.preventDefault();
  start();
});
start();
