// Linux's numbers on x86-64, for the system calls that are made from JavaScript and from machine code.

export const Syscall = {
  yield: 24,
  gettid: 186,
  futex: 202,
  setAffinity: 203,
  getAffinity: 204,
  tgkill: 234,
  getcpu: 309,
} as const;

export const [FUTEX_WAIT_PRIVATE, FUTEX_WAKE_PRIVATE] = [128, 129];
