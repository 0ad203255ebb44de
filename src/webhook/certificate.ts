import { createPrivateKey, X509Certificate } from "node:crypto";
import { readFile } from "node:fs/promises";
import type { Server } from "node:https";
import { join } from "node:path";
import { createSecureContext } from "node:tls";
import { pause } from "../base/clock.ts";
import { messageOf } from "../base/errors.ts";
import type { Logger } from "../base/log.ts";

const POLL_MS = 2_000;

export interface Certificate {
  cert: string;
  key: string;
}

/** Gives `known` itself if the files have not changed. */
export async function readCertificate(
  directory: string,
  known?: Certificate,
): Promise<Certificate> {
  try {
    const read = (name: string): Promise<string> => readFile(join(directory, name), "utf8");
    const [cert, key] = await Promise.all([read("tls.crt"), read("tls.key")]);
    if (cert === known?.cert && key === known.key) return known;
    if (!cert || !key) throw new Error("a file is empty");
    createSecureContext({ cert, key });
    // OpenSSL accepts a key of another type than the certificate's, and every handshake then fails.
    if (!new X509Certificate(cert).checkPrivateKey(createPrivateKey(key)))
      throw new Error("the key is not the certificate's");
    return { cert, key };
  } catch (error) {
    throw new Error(`cannot use tls.crt and tls.key in ${directory}: ${messageOf(error)}`, {
      cause: error,
    });
  }
}

/** Serves a rotated certificate. Halfway through a rotation the pair does not match, and the old one stays. */
export async function followCertificate(
  server: Server,
  directory: string,
  initial: Certificate,
  log: Logger,
  stop: AbortSignal,
): Promise<void> {
  let current = initial;
  let lastError = "";
  while (await pause(POLL_MS, stop)) {
    try {
      const next = await readCertificate(directory, current);
      if (next === current) continue;
      server.setSecureContext((current = next));
      lastError = "";
      log.info("reloaded the webhook's certificate");
    } catch (error) {
      if (messageOf(error) !== lastError)
        log.warn(
          { error: (lastError = messageOf(error)) },
          "keeping the webhook's old certificate",
        );
    }
  }
}
