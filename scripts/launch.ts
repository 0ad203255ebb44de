/**
 * How the program is launched: by the installed command, the image, the sandbox and the benchmark.
 * Every flag must exist in each Node.js from 26 on, because Node.js refuses to start on an unknown one.
 */

/** None of these caps the heap, so a fleet of any size still fits. */
export const NODE_FLAGS: readonly string[] = [
  // By default the young generation grows to many times this, and keeps its pages.
  "--max-semi-space-size=2",
  // By default garbage may grow to four times the live data before a full collection.
  "--heap-growing-percent=15",
  // Young collections are now so small that waiting for other threads costs more than it saves.
  "--no-parallel-scavenge",
  // After a start, V8 would take most objects to be long-lived, and only a full collection frees those.
  "--no-allocation-site-pretenuring",
  // For src/base/idle-memory.ts.
  "--expose-gc",
];

export const ENVIRONMENT: Readonly<Record<string, string>> = {
  // glibc gives each thread an arena of its own, and each arena keeps what V8's compilers have freed.
  MALLOC_ARENA_MAX: "1",
  // Large buffers then get pages of their own, which go back to the system when they are freed.
  MALLOC_MMAP_THRESHOLD_: "65536",
};

const assignments = Object.entries(ENVIRONMENT).map((pair) => pair.join("="));

/**
 * The first lines of the installed command, which are both a shell script and JavaScript. `env -S`
 * would do the same, but BusyBox's `env`, as in Alpine, does not have it.
 */
export const LAUNCHER = `#!/usr/bin/env sh
":" //; ${assignments.join(" ")} exec node ${NODE_FLAGS.join(" ")} "$0" "$@"
`;
