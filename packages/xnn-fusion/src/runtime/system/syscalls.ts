// Linux's numbers for the system calls that are made from JavaScript and from machine code.

export const syscalls = {
  x64: { gettid: 186, futex: 202, setAffinity: 203, getAffinity: 204, tgkill: 234, getcpu: 309 },
  arm64: { gettid: 178, futex: 98, setAffinity: 122, getAffinity: 123, tgkill: 131, getcpu: 168 },
} as const;

export type Syscall = keyof typeof syscalls.x64;

// Operations of `futex`.
export const FUTEX_WAIT_PRIVATE = 128;
export const FUTEX_WAKE_PRIVATE = 129;

/** The bytes of a set of CPUs, as the system takes it. */
export const CPU_SET_BYTES = 128;
