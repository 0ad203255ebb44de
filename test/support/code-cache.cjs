/**
 * Loaded before the program, so that its hundreds of launches in a test run share V8's compiled code.
 * Node.js 20 has no NODE_COMPILE_CACHE, and compiling is a quarter of a launch.
 */
const { readFileSync, renameSync, writeFileSync } = require("node:fs");
const { createRequire, wrap } = require("node:module");
const { Script } = require("node:vm");

require.extensions[".js"] = (module, filename) => {
  const cache = `${filename}.cache`;
  let cachedData;
  try {
    cachedData = readFileSync(cache);
  } catch {
    // Written at the exit, it also holds the functions that were compiled on their first call.
    process.on("exit", () => {
      writeFileSync(`${cache}.${process.pid}`, script.createCachedData());
      renameSync(`${cache}.${process.pid}`, cache);
    });
  }
  const source = readFileSync(filename, "utf8").replace(/^#!/, "//");
  const script = new Script(wrap(source), { filename, cachedData });
  script.runInThisContext()(module.exports, createRequire(filename), module);
};
