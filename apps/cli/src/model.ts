import { InferenceSession, type Tensor } from '@heddle/onnx';
import { engineOf, showEngine, timed } from './costs.js';
import { type Feeds, inputsOf, makeFeeds, showFeeds, tryFeeds } from './feeds/feeds.js';
import { userPath } from './files.js';
import { type ModelFlags, sessionOptions } from './flags.js';

/** A model that has been loaded, fed and run once, which compiles it. */
export interface StartedModel extends AsyncDisposable {
  readonly file: string;
  /** The model's file and its inputs', which no output may replace. */
  readonly sources: readonly string[];
  readonly session: InferenceSession;
  readonly feeds: Feeds;
  readonly outputs: Readonly<Record<string, Tensor>>;
  readonly loadMs: number;
  readonly firstRunMs: number;
}

/** @param seed For the inputs that no flag gives. Without it, they are an error. */
export async function startModel(model: string, flags: ModelFlags, seed: number | undefined): Promise<StartedModel> {
  const file = userPath(model);
  const [session, loadMs] = await timed('load the model', () => InferenceSession.create(file, sessionOptions(flags)));
  try {
    const [feeds] = await timed('make the inputs', async () => makeFeeds(await inputsOf(session, file), flags, seed));
    const [outputs, firstRunMs] = await tryFeeds(feeds, () =>
      timed('compile and run', () => session.run(feeds.tensors)),
    );
    const sources = [file, ...feeds.files];
    return {
      file,
      sources,
      session,
      feeds,
      outputs,
      loadMs,
      firstRunMs,
      [Symbol.asyncDispose]: () => session.release(),
    };
  } catch (error) {
    await session.release();
    throw error;
  }
}

/** What every result that comes from running a model begins with. */
export const modelJson = ({ file, session, feeds, loadMs, firstRunMs }: StartedModel): object => ({
  model: file,
  ...engineOf(session),
  inputs: feeds.inputs,
  note: feeds.assumption,
  loadMs,
  firstRunMs,
});

export const modelFacts = ({ file, session, feeds }: StartedModel): [string, string][] => [
  ['Model', file],
  ['Target', showEngine(session)],
  ...showFeeds(feeds),
];
