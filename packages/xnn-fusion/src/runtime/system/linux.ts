// Linux, on x86-64 and arm64.
import type * as Koffi from 'koffi';
import type { Library } from './common.js';
import { bindPosix } from './posix.js';
import { CPU_SET_BYTES, FUTEX_WAKE_PRIVATE, syscalls } from './syscalls.js';
import type { ArmFeatures, System, Threads } from './system.js';

const MAP_ANONYMOUS = 0x20;
const MAP_NORESERVE = 0x4000;
const MADV_HUGEPAGE = 14;
const MADV_NOHUGEPAGE = 15;
const AT_HWCAP = 16;
const HWCAP_ATOMICS = 1 << 8;
const HWCAP_ASIMDDP = 1 << 20;

function bindThreads(koffi: typeof Koffi, libc: Library): Threads {
  const numbers = syscalls[process.arch as keyof typeof syscalls];
  const [getAffinity, setAffinity] = ['get', 'set'].map((verb) =>
    libc.func(`sched_${verb}affinity`, 'int', ['int', 'size_t', 'void *']),
  );
  const syscall = libc.func('syscall', 'int', ['long', 'long', 'long', 'long']);
  return {
    currentCpu: libc.func('sched_getcpu', 'int', []),
    currentThread: () => syscall(numbers.gettid, 0, 0, 0),
    leaveCpu(cpu, thread = 0) {
      // The id of a thread that has ended may belong to another process by now.
      if (thread !== 0 && syscall(numbers.tgkill, process.pid, thread, 0) !== 0) return;
      // The CPUs to go back to are read from the main thread, which this never narrows. The set of `thread` itself
      // cannot be trusted, because another thread may have narrowed it a moment ago.
      const allowed = new Uint8Array(CPU_SET_BYTES);
      if (cpu < 0 || cpu >= 8 * CPU_SET_BYTES || getAffinity(process.pid, CPU_SET_BYTES, allowed) !== 0) return;
      const others = allowed.with(cpu >> 3, allowed[cpu >> 3] & ~(1 << (cpu & 7)));
      if (setAffinity(thread, CPU_SET_BYTES, others) === 0) setAffinity(thread, CPU_SET_BYTES, allowed);
    },
    startThread(code, argument, name) {
      const handle = new BigUint64Array(new ArrayBuffer(8));
      const create = libc.func('pthread_create', 'int', ['void *', 'void *', 'void *', 'intptr_t']);
      if (create(handle, null, code, argument) !== 0) return undefined;
      libc.func('pthread_setname_np', 'int', ['uint64_t', 'str'])(handle[0], name);
      return () => libc.func('pthread_join', 'int', ['uint64_t', 'void *'])(handle[0], null);
    },
    wakeAll: (words) => void syscall(numbers.futex, koffi.address(words), FUTEX_WAKE_PRIVATE, 2 ** 31 - 1),
  };
}

function readArmFeatures(libc: Library): ArmFeatures {
  const capabilities: number = libc.func('getauxval', 'uint32_t', ['unsigned long'])(AT_HWCAP);
  return { hasDotProduct: (capabilities & HWCAP_ASIMDDP) !== 0, hasAtomics: (capabilities & HWCAP_ATOMICS) !== 0 };
}

/** GCC's support library has the loop over cache lines. Both Node.js and koffi have loaded it already. */
function bindFlush(koffi: typeof Koffi): (pages: Uint8Array) => void {
  const clear = koffi.load('libgcc_s.so.1').func('__clear_cache', 'void', ['uint64_t', 'uint64_t']);
  return (pages) => clear(koffi.address(pages), koffi.address(pages) + BigInt(pages.length));
}

export function bindLinux(koffi: typeof Koffi): System {
  const libc = koffi.load(null);
  const isArm = process.arch === 'arm64';
  const { advise, ...posix } = bindPosix(koffi, libc, {
    anonymous: MAP_ANONYMOUS | MAP_NORESERVE,
    flushCode: isArm ? bindFlush(koffi) : undefined,
  });
  return {
    ...posix,
    // Pages with no file behind them come back as zeros.
    discard: posix.files.evict,
    adviseHugePages: (pages, isWanted) => advise(pages, isWanted ? MADV_HUGEPAGE : MADV_NOHUGEPAGE),
    armFeatures: isArm ? readArmFeatures(libc) : undefined,
    threads: bindThreads(koffi, libc),
  };
}
