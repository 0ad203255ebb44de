import { defineConfig } from "vitest/config";
import { awsEnvironment } from "./sandbox/aws/environment.ts";
import { SlowFirst } from "./test/support/sequencer.ts";

const common = {
  // A process for each file would spend a fifth of the run on loading the same modules.
  isolate: false,
  setupFiles: "test/support/between-files.ts",
  // Node.js would parse the AWS SDK once more, only to learn that it is CommonJS.
  execArgv: ["--no-experimental-detect-module"],
  // A test that names no simulator reaches a closed port, and never AWS.
  env: awsEnvironment("http://127.0.0.1:1"),
};

export default defineConfig({
  test: {
    // Scenarios spend much of their time waiting for real servers and real timeouts.
    maxWorkers: 7,
    sequence: { sequencer: SlowFirst },
    projects: [
      { test: { ...common, name: "unit", include: ["src/**/*.test.ts"], testTimeout: 30_000 } },
      {
        test: {
          ...common,
          name: "scenarios",
          include: ["{test,sandbox}/**/*.test.ts"],
          setupFiles: [common.setupFiles, "test/support/reuse-control-planes.ts"],
          globalSetup: "test/support/build-once.ts",
          // Scenarios have no hot loops, so optimizing their code costs more CPU than it saves.
          execArgv: [...common.execArgv, "--no-opt"],
          testTimeout: 120_000,
          hookTimeout: 600_000,
          expect: { poll: { timeout: 30_000, interval: 100 } },
        },
      },
    ],
  },
});
