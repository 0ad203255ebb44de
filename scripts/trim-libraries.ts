/** Keeps library code that the program never runs out of the bundle, and so out of its memory. */
import { readFile } from "node:fs/promises";
import { builtinModules } from "node:module";
import type { Plugin } from "esbuild";

/** An import that one library makes, and the code that takes its place. */
export interface Replacement {
  importer: RegExp;
  module: string;
  contents: string;
}

const KUBECONFIG = /client-node.dist.config\.js$/;
const CEL_PLAN = /cel.dist.esm.plan\.js$/;

/** A class whose module is evaluated only when the first instance is made. */
function lazyClass(module: string, name: string): string {
  return `export function ${name}(...args) { return new (require("${module}").${name})(...args); }`;
}

const REPLACEMENTS: readonly Replacement[] = [
  // KubeConfig imports the whole generated API and a fetch library, for methods that we never call.
  {
    importer: KUBECONFIG,
    module: "./gen/index.js",
    contents: "export let createConfiguration, ServerConfiguration;",
  },
  { importer: KUBECONFIG, module: "node-fetch", contents: "export let Headers;" },
  {
    importer: KUBECONFIG,
    module: "socks-proxy-agent",
    contents: lazyClass("socks-proxy-agent", "SocksProxyAgent"),
  },
  // The log has a destination of its own, and no worker thread.
  { importer: /pino.pino\.js$/, module: "./lib/transport", contents: "module.exports = {};" },
  { importer: /pino.lib.tools\.js$/, module: "./transport", contents: "module.exports = {};" },
  { importer: /pino.lib.tools\.js$/, module: "sonic-boom", contents: "module.exports = class {};" },
  {
    importer: /pino.lib.tools\.js$/,
    module: "worker_threads",
    contents: "exports.isMainThread = true;",
  },
  // prom-client's registry for node:cluster, and its client for a Pushgateway.
  { importer: /prom-client.index\.js$/, module: "./lib/cluster", contents: "" },
  { importer: /prom-client.index\.js$/, module: "./lib/pushgateway", contents: "" },
  { importer: /prom-client.index\.js$/, module: "./lib/summary", contents: "" },
  // CEL's `plan` decodes the descriptors of its syntax tree at load, but only compares their names.
  {
    importer: CEL_PLAN,
    module: "@bufbuild/cel-spec/cel/expr/checked_pb.js",
    contents: 'export const CheckedExprSchema = { typeName: "cel.expr.CheckedExpr" };',
  },
  {
    importer: CEL_PLAN,
    module: "@bufbuild/cel-spec/cel/expr/syntax_pb.js",
    contents: 'export let ExprSchema, ParsedExprSchema = { typeName: "cel.expr.ParsedExpr" };',
  },
];

const SDK_SCHEMAS = /@aws-sdk.client-[\w-]+.dist-es.schemas.schemas_0\.js$/;
const SDK_SCHEMA = /^((?:export )?var [\w$]+ = )(\[[^;]*\]);$/gm;

/** Fails the build when a trim no longer matches, since an upgrade would otherwise undo it unseen. */
export function trimLibraries(replacements = REPLACEMENTS): Plugin {
  return {
    name: "trim-libraries",
    setup(build) {
      const unmatched = new Set(replacements);
      let hasSeenSchemas = false;

      // An SDK client holds the schema of every operation, and their computed keys look like side effects.
      build.onLoad({ filter: SDK_SCHEMAS }, async ({ path }) => {
        hasSeenSchemas = true;
        const source = await readFile(path, "utf8");
        const contents = source.replace(SDK_SCHEMA, "$1/* @__PURE__ */ (() => $2)();");
        if (contents === source) throw new Error(`found no schema to mark as pure in ${path}`);
        return { contents };
      });

      for (const replacement of replacements) {
        const filter = new RegExp(`^${replacement.module.replaceAll(".", "\\.")}$`);
        build.onResolve({ filter }, ({ path, importer, resolveDir }) => {
          if (!replacement.importer.test(importer)) return undefined;
          unmatched.delete(replacement);
          const pluginData = { contents: replacement.contents, resolveDir };
          return { path, namespace: "replaced", pluginData };
        });
      }
      build.onLoad({ filter: /./, namespace: "replaced" }, ({ pluginData }) => pluginData);

      build.onEnd(({ errors }) => {
        if (errors.length > 0) return undefined;
        const stale = [...unmatched].map(({ importer, module }) => `${module} in ${importer}`);
        if (!hasSeenSchemas) stale.push("the schemas of the AWS SDK");
        return { errors: stale.map((what) => ({ text: `the trim of ${what} matches nothing` })) };
      });
    },
  };
}

/**
 * An `import` of a built-in module evaluates all of its lazy exports: `node:http` alone then loads
 * undici and HTTP/2. `getBuiltinModule` leaves them lazy.
 */
export const lazyBuiltins: Plugin = {
  name: "lazy-builtins",
  setup(build) {
    const filter = new RegExp(`^(node:.+|${builtinModules.join("|")})$`);
    build.onResolve({ filter }, ({ path }) => ({
      path: path.replace(/^(node:)?/, "node:"),
      namespace: "builtin",
      sideEffects: false,
    }));
    build.onLoad({ filter: /./, namespace: "builtin" }, ({ path }) => ({
      contents: `module.exports = process.getBuiltinModule("${path}");`,
    }));
  },
};
