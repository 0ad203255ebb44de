/** The effect of the commands that boot scripts use to build text and files. */
import { own } from "../../../base/maps.ts";
import { isKnown, UNKNOWN, UNKNOWN_WORDS } from "../source.ts";
import { testArguments } from "./conditions.ts";
import { limited, type Call, type Status } from "./process.ts";
import { shellQuote } from "./quote.ts";

type Command = (call: Call) => Status;

const OPTION_LETTERS: Readonly<Record<string, string>> = {
  a: "allexport",
  e: "errexit",
  u: "nounset",
};

/** These change no file that they are given. Any other unknown command may. */
const READERS =
  /^(awk|chmod|chown|cmp|cut|diff|grep|head|jq|logger|ls|md5sum|mkdir|sha\d+sum|sort|stat|tail|touch|wc)$/;

const COMMANDS: Readonly<Record<string, Command>> = {
  true: () => true,
  ":": () => true,
  false: () => false,
  test: ({ args }) => testArguments(args),
  "[": ({ args }) => (args.at(-1) === "]" ? testArguments(args.slice(0, -1)) : undefined),
  set,
  shift({ process, args: [count = "1"] }) {
    const isSure = process.isCertain && isKnown(count);
    process.args = isSure
      ? process.args.slice(Number(count))
      : process.args.map(() => UNKNOWN_WORDS);
    return undefined;
  },
  unset({ process, args }) {
    for (const name of operands(args)) {
      if (process.isCertain) process.variables.delete(name);
      else process.set(name, [""]);
    }
    return true;
  },
  read: readVariables,
  mapfile: readVariables,
  readarray: readVariables,
  getopts: readVariables,
  let: readVariables,
  echo({ process, args }) {
    const count = args.findIndex((arg) => !/^-[neE]+$/.test(arg));
    const options = args.slice(0, count < 0 ? undefined : count).join("");
    const text = count < 0 ? "" : args.slice(count).join(" ");
    process.print(
      (options.includes("e") ? unescape(text) : text) + (options.includes("n") ? "" : "\n"),
    );
    return true;
  },
  printf({ process, args }) {
    const name = args[0] === "-v" ? args[1] : undefined;
    const [format = "", ...values] = args.slice(name ? 2 : args[0] === "--" ? 1 : 0);
    if (name) process.set(name, [printf(format, values)]);
    else process.print(printf(format, values));
    return true;
  },
  cat({ process, args, stdin, origin }) {
    for (const path of args.length > 0 ? args : ["-"]) {
      process.print(path === "-" ? (stdin?.text ?? UNKNOWN) : process.readFile(path, origin).text);
    }
    return undefined;
  },
  tee({ process, args, origin, stdin = { text: UNKNOWN, origin } }) {
    const appends = args.includes("-a") || args.includes("--append");
    for (const path of operands(args)) process.writeFile(path, stdin, appends);
    process.print(stdin.text);
    return undefined;
  },
  base64({ process, args, stdin }) {
    const decodes = args.length === 1 && /^(-d|--decode)$/.test(args[0] ?? "");
    const text = decodes && stdin && isKnown(stdin.text) ? stdin.text : undefined;
    process.print(text === undefined ? UNKNOWN : Buffer.from(text, "base64").toString());
    return undefined;
  },
  cp: copy,
  install: copy,
  mv(call) {
    copy(call);
    return remove({ ...call, args: operands(call.args).slice(0, -1) });
  },
  rm: remove,
};

/** Follows a command that runs no shell code. One that is not known prints something unknown. */
export function runCommand(call: Call): Status {
  const { name, args, process, origin } = call;
  const program = name.replace(/^\/(usr\/)?s?bin\//, "");
  const command = own(COMMANDS, program);
  if (command) return command(call);
  // A filter prints what it was given, changed in some way, so it may print several words.
  process.print(/\S\s+\S/.test(call.stdin?.text ?? "") ? UNKNOWN_WORDS : UNKNOWN);
  const isReader = READERS.test(program) || (program === "sed" && !editsInPlace(args));
  for (const path of isReader ? [] : args) {
    const mayBeEdited =
      process.machine.files.has(path) || /^\/etc\/(eks|kubernetes|systemd)\/\S+$/.test(path);
    if (mayBeEdited) process.writeFile(path, { text: UNKNOWN, origin });
  }
  return undefined;
}

export function editsInPlace(sedArgs: readonly string[]): boolean {
  return sedArgs.some((arg) => /^(-[a-zA-Z]*i|--in-place)/.test(arg));
}

export function set({ process, args }: Pick<Call, "process" | "args">): Status {
  for (let index = 0; index < args.length; index++) {
    const arg = args[index] ?? "";
    if (arg === "--" || !/^[-+]/.test(arg)) {
      const rest = args.slice(arg === "--" ? index + 1 : index);
      process.args = process.isCertain ? rest : [UNKNOWN_WORDS];
      break;
    }
    for (const letter of arg.slice(1)) {
      const option = (letter === "o" ? args[++index] : OPTION_LETTERS[letter]) ?? "";
      if (arg.startsWith("-") && process.isCertain) process.options.add(option);
      else if (arg.startsWith("+")) process.options.delete(option);
    }
  }
  return true;
}

function readVariables({ process, args, stdin }: Call): Status {
  const text = /\S\s+\S/.test(stdin?.text ?? "") ? UNKNOWN_WORDS : UNKNOWN;
  for (const name of args.flatMap((arg) => /^[A-Za-z_]\w*/.exec(arg) ?? []))
    process.set(name, [text]);
  return undefined;
}

function copy({ process, args, origin }: Call): Status {
  // The numbers that are left out are modes, as in `install -m 644`.
  const paths = operands(args).filter((arg) => !/^\d+$/.test(arg));
  const target = paths.pop() ?? "";
  for (const path of paths) {
    const isDirectory = /(\/|\.d)$/.test(target);
    const name = isDirectory ? `${target.replace(/\/$/, "")}/${path.split("/").at(-1)}` : target;
    process.writeFile(name, process.readFile(path, origin));
  }
  return undefined;
}

function remove({ process, args, origin }: Call): Status {
  for (const path of args.filter((arg) => process.machine.files.has(arg))) {
    if (process.isCertain) process.machine.files.delete(path);
    else process.writeFile(path, { text: UNKNOWN, origin });
  }
  return undefined;
}

function operands(args: readonly string[]): string[] {
  return args.filter((arg) => !arg.startsWith("-"));
}

function unescape(text: string): string {
  return text.replace(
    /\\(.)/g,
    (_, letter: string) => ({ n: "\n", t: "\t", "\\": "\\" })[letter] ?? UNKNOWN,
  );
}

/** The format is used again for as long as values remain. */
function printf(format: string, values: readonly string[]): string {
  let [output, used] = ["", 0];
  do {
    output =
      limited(output) +
      unescape(format).replace(/%[-\d.]*[a-zA-Z%]/g, (directive) => {
        if (directive === "%%") return "%";
        const value = values[used++] ?? "";
        if (directive === "%q") return shellQuote(value);
        const isPlain = directive === "%s" || (directive === "%d" && /^[1-9]\d*$/.test(value));
        return isPlain ? value : UNKNOWN_WORDS;
      });
  } while (used > 0 && used < values.length);
  return output;
}
