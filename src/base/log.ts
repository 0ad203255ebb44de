import { destination, pino, stdTimeFunctions, type DestinationStream, type Logger } from "pino";

export type { Logger };

const GATHER_MS = 20;

/** JSON lines on stderr. As in aws-node-labeler, DEBUG counts whatever its value. */
export function createLogger(): Logger {
  return pino(
    {
      level: process.env.DEBUG === undefined ? "info" : "debug",
      base: undefined,
      timestamp: stdTimeFunctions.isoTime,
      formatters: { level: (level) => ({ level }) },
    },
    gathering(destination({ dest: 2, sync: true })),
  );
}

/** A line leaves at once, and those close behind it leave together: a write costs as much as a plan. */
function gathering(stream: DestinationStream): DestinationStream {
  let waiting: string | undefined;
  const flush = (): void => {
    if (!waiting) return (waiting = undefined);
    stream.write(waiting);
    waiting = "";
    setTimeout(flush, GATHER_MS);
  };
  process.on("exit", flush);
  return {
    write(line: string): void {
      const isIdle = waiting === undefined;
      waiting = (waiting ?? "") + line;
      if (isIdle) flush();
    },
  };
}
