import { HeddleError } from '@heddle/types';

export class CacheFolder {
  static open(): never {
    throw new HeddleError('UNIMPLEMENTED', 'A browser has no directory in which to cache programs. Use no cache.');
  }
}
