// The cache on disk identifies a model by a digest of its contents. Hashing a large file takes as long as the rest of a
// start, so the digest is stored in the cache, and reused while the file's size and times stay the same.
import type { Hash } from 'node:crypto';
import { fstatSync } from 'node:fs';
import { inTurns } from '@heddle/types';
import type { CacheFolder } from '@heddle/xnn-fusion';
import { Fingerprint, reliableCtimeOf } from './fingerprint.js';

const HASH_CHUNK_BYTES = 2 ** 20;

interface Remembered {
  /** The file's size and times. */
  readonly state: string;
  readonly digest: string;
  readonly checksum: number;
}

const startDigest = (): Hash => process.getBuiltinModule('node:crypto').createHash('sha256');

function* digestPieces(bytes: Uint8Array): Generator<void, string> {
  const hash = startDigest();
  for (let at = 0; at < bytes.length; at += HASH_CHUNK_BYTES)
    yield void hash.update(bytes.subarray(at, at + HASH_CHUNK_BYTES));
  return hash.digest('base64url');
}

export const digestOf = (bytes: Uint8Array): Promise<string> => inTurns(digestPieces(bytes));

/** A file's digest and fingerprint. `known` is the folder of the cache in which digests are remembered. */
export async function identifyFile(
  descriptor: number,
  size: number,
  known: CacheFolder,
): Promise<{ digest: string; fingerprint: Fingerprint }> {
  const ctime = reliableCtimeOf(descriptor);
  const { dev, ino, mtimeNs, ctimeNs } = fstatSync(descriptor, { bigint: true });
  const [name, state] = [`${dev}-${ino}.digest`, `${size} ${mtimeNs} ${ctimeNs}`];
  const found = known.read(name) as Remembered | undefined;
  if (found?.state === state)
    return { digest: found.digest, fingerprint: new Fingerprint(descriptor, size, found.checksum, ctime) };

  const hash = startDigest();
  const fingerprint = await Fingerprint.take(descriptor, size, (part) => hash.update(part));
  const remembered: Remembered = { state, digest: hash.digest('base64url'), checksum: fingerprint.checksum };
  // The digest is not remembered if the file changed while it was read.
  if (reliableCtimeOf(descriptor) === ctime) known.write(name, remembered, { isOptional: true });
  return { digest: remembered.digest, fingerprint };
}
