/** Follows the Dockerfile and starts its result with no container engine. Base images are stood in for. */
import { spawnSync } from "node:child_process";
import { cpSync, mkdirSync, readFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { CHECKOUT, NPM_ENVIRONMENT } from "./checkout.ts";
import { outputOf } from "./commands.ts";

export interface Image {
  root: string;
  user: string;
  env: string[];
  entrypoint: string[];
}

/** The root gets this Node.js where the base image has its own, the host's libraries, and no shell. */
const START = `
root=$1 node=$2 user=$3; shift 3
mount --bind "$root" "$root"
share() { mkdir -p "$root$2"; mount --rbind "$1" "$root$2"; }
share "$node" /nodejs
for path in /lib /lib64 /dev /proc; do if [ -e "$path" ]; then share "$path" "$path"; fi; done
mount -o remount,bind,ro "$root"
exec unshare --map-user="\${user%:*}" --map-group="\${user#*:}" --root="$root" "$@"
`;

/** Like `hasTools`: in CI it throws instead of answering no. */
export function canRunImage(): boolean {
  const args = ["-rm", "unshare", "--map-user=1", "true"];
  if (spawnSync("unshare", args).status === 0) return true;
  const reason = "The image's checks need user and mount namespaces.";
  if (process.env.CI === "true") throw new Error(reason);
  console.warn(`Skipping. ${reason}`);
  return false;
}

/** Each stage gets a directory under `scratch` for its root. */
export async function buildImage(scratch: string): Promise<Image> {
  const read = (file: string): string[] => readFileSync(join(CHECKOUT, file), "utf8").split("\n");
  const context = read(".dockerignore").flatMap((line) => /^!(.+)/.exec(line)?.[1] ?? []);
  const image: Image = { root: "", user: "0:0", env: [], entrypoint: [] };
  let cwd = "";

  for (const line of read("Dockerfile").filter((each) => /^\w/.test(each))) {
    const [instruction, ...words] = line.split(" ");
    const rest = words.join(" ");
    if (instruction === "FROM") {
      if (!/node:26|nodejs26/.test(rest)) throw new Error(`Not Node.js 26: ${line}`);
      cwd = image.root = join(scratch, / AS (\w+)$/.exec(rest)?.[1] ?? "final");
    } else if (instruction === "WORKDIR") {
      cwd = join(image.root, rest);
      mkdirSync(cwd, { recursive: true });
    } else if (instruction === "COPY") {
      const stage = /^--from=(\w+)/.exec(rest)?.[1];
      const target = words.at(-1) ?? "";
      for (const source of words.slice(stage ? 1 : 0, -1)) {
        if (!stage && !context.includes(source)) throw new Error(`.dockerignore hides ${source}`);
        const from = join(stage ? join(scratch, stage) : CHECKOUT, source);
        const to = join(target.startsWith("/") ? image.root : cwd, target);
        cpSync(from, target.endsWith("/") ? join(to, basename(source)) : to, { recursive: true });
      }
    } else if (instruction === "RUN")
      await outputOf("/bin/sh", ["-c", rest], { cwd, env: NPM_ENVIRONMENT });
    else if (instruction === "USER") image.user = rest;
    else if (instruction === "ENV") image.env.push(...words);
    else if (instruction === "ENTRYPOINT") image.entrypoint = JSON.parse(rest);
    else throw new Error(`No stand-in for ${line}`);
  }
  return image;
}

/** The command that runs the image's entry point as its user, on its root, read-only. */
export function containerCommand(image: Image): [string, ...string[]] {
  const node = dirname(dirname(process.execPath));
  return [
    "env",
    ...image.env,
    "unshare",
    "-rm",
    "sh",
    "-ec",
    START,
    "sh",
    image.root,
    node,
    image.user,
    ...image.entrypoint,
  ];
}
