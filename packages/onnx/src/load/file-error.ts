import { type ErrorCode, HeddleError } from '@heddle/types';

const reasons: Partial<Record<string, [ErrorCode, string]>> = {
  ENOENT: ['NOT_FOUND', 'there is no such file. Check the path.'],
  ENOTDIR: ['NOT_FOUND', 'there is no such file. Check the path.'],
  EISDIR: ['INVALID_ARGUMENT', 'it is a folder. Give the path of a file.'],
  EACCES: ['FAILED_PRECONDITION', 'permission to read it was denied.'],
  ERR_FS_FILE_TOO_LARGE: ['RESOURCE_EXHAUSTED', 'it is past the limit of 2 GiB. Save its weights as external data.'],
};

/** Puts a failure of the file system into words that can follow the file's name. */
export function fileError(cause: unknown): HeddleError {
  if (cause instanceof HeddleError) return cause;
  const { code, message } = cause as NodeJS.ErrnoException;
  const [kind, reason] = reasons[code ?? ''] ?? ['UNAVAILABLE', `it cannot be read (${message}).`];
  return new HeddleError(kind, reason, { cause });
}
