/**
 * Loaded before the program, so that its hundreds of launches in a test run share V8's compiled code.
 * Compiling is a quarter of a launch. NODE_COMPILE_CACHE saves only a third of that, because it
 * leaves out the functions that are compiled on their first call.
 */
const { readFileSync, renameSync, writeFileSync } = require("node:fs");
const { createRequire, wrap } = require("node:module");
const { cachedDataVersionTag } = require("node:v8");
const { Script } = require("node:vm");

const unsaved = [];

require.extensions[".js"] = (module, filename) => {
  // V8 refuses code that was saved under other flags, and some commands change theirs as they run.
  const flags = cachedDataVersionTag();
  const cache = `${filename}.${flags}.cache`;
  let cachedData;
  try {
    cachedData = readFileSync(cache);
  } catch {
    unsaved.push({ cache, flags, code: () => script.createCachedData() });
  }
  const source = readFileSync(filename, "utf8").replace(/^#!/, "//");
  const script = new Script(wrap(source), { filename, cachedData });
  script.runInThisContext()(module.exports, createRequire(filename), module);
};

process.on("exit", () => {
  for (const { cache, flags, code } of unsaved) {
    if (flags !== cachedDataVersionTag()) continue;
    writeFileSync(`${cache}.${process.pid}`, code());
    renameSync(`${cache}.${process.pid}`, cache);
  }
});
