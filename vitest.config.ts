import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    // Scenarios spend much of their time waiting for real servers and real timeouts.
    maxWorkers: 4,
    projects: [
      { test: { name: "unit", include: ["src/**/*.test.ts"], testTimeout: 30_000 } },
      {
        test: {
          name: "scenarios",
          include: ["{test,sandbox}/**/*.test.ts"],
          globalSetup: "test/support/build-once.ts",
          testTimeout: 120_000,
          hookTimeout: 600_000,
          expect: { poll: { timeout: 30_000, interval: 50 } },
        },
      },
    ],
  },
});
