/** Keeps library code that the program never runs out of the bundle, and so out of its memory. */
import type { Plugin } from "rolldown";

/** An import that one library makes, and the code that takes its place. */
export interface Replacement {
  importer: RegExp;
  module: string;
  contents: string;
}

const KUBECONFIG = /client-node.dist.config\.js$/;
const CEL_PLAN = /cel.dist.esm.plan\.js$/;

/** Only a kubeconfig that names a SOCKS proxy needs its client, which is kept in a file of its own. */
const SOCKS = { id: "socks-proxy-agent", fileName: "socks.js" };

const REPLACEMENTS: readonly Replacement[] = [
  // KubeConfig imports the whole generated API and a fetch library, for methods that we never call.
  {
    importer: KUBECONFIG,
    module: "./gen/index.js",
    contents: "export let createConfiguration, ServerConfiguration;",
  },
  { importer: KUBECONFIG, module: "undici", contents: "export let Agent, ProxyAgent;" },
  { importer: KUBECONFIG, module: "socks", contents: "export let SocksClient;" },
  // Kubeconfigs are parsed by the YAML library that reads our own config.
  { importer: /client-node.dist.\w+\.js$/, module: "js-yaml", contents: "export let load;" },
  {
    importer: KUBECONFIG,
    module: SOCKS.id,
    contents: `export function SocksProxyAgent(...args) {
      return new (require("./${SOCKS.fileName}").SocksProxyAgent)(...args);
    }`,
  },
  // Commander starts a process only for a subcommand that is a program of its own.
  {
    importer: /commander.lib.command\.js$/,
    module: "node:child_process",
    contents: "export default {};",
  },
  // AWS's answers are always Node.js streams, and asking whether one is a web stream loads those.
  {
    importer: /util-stream.stream-collector\.js$/,
    module: "./stream-type-check",
    contents: "export const isBlob = () => false, isReadableStream = isBlob;",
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
  const unmatched = new Set(replacements);
  const contentsById = new Map<string, string>();
  let hasSeenSchemas = false;
  const exactly = (module: string): RegExp => new RegExp(`^${module.replaceAll(".", "\\.")}$`);
  const socksFile = `./${SOCKS.fileName}`;

  return {
    name: "trim-libraries",
    buildStart() {
      this.emitFile({ type: "chunk", ...SOCKS });
    },
    resolveId: {
      filter: { id: [socksFile, ...replacements.map(({ module }) => module)].map(exactly) },
      handler(module, importer = "") {
        if (module === socksFile && contentsById.has(importer))
          return { id: module, external: true };
        const replacement = replacements.find(
          (each) => each.module === module && each.importer.test(importer),
        );
        if (!replacement) return undefined;
        unmatched.delete(replacement);
        const id = `\0replaced-${replacements.indexOf(replacement)}`;
        contentsById.set(id, replacement.contents);
        return id;
      },
    },
    load: { filter: { id: /replaced-\d+$/ }, handler: (id) => contentsById.get(id) },
    // An SDK client holds the schema of every operation, and their computed keys look like side effects.
    transform: {
      filter: { id: SDK_SCHEMAS },
      handler(source, path) {
        hasSeenSchemas = true;
        const code = source.replace(SDK_SCHEMA, "$1/* @__PURE__ */ (() => $2)();");
        if (code === source) throw new Error(`found no schema to mark as pure in ${path}`);
        return code;
      },
    },
    buildEnd(error) {
      const stale = [...unmatched].map(({ importer, module }) => `${module} in ${importer}`);
      if (!hasSeenSchemas) stale.push("the schemas of the AWS SDK");
      if (!error && stale.length > 0)
        throw new Error(stale.map((what) => `the trim of ${what} matches nothing`).join("\n"));
    },
  };
}
