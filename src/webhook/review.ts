/** Reads an AdmissionReview from a request, within limits that bound the memory of all of them together. */
import type { IncomingMessage } from "node:http";
import type { KubeNode } from "../model/node.ts";

export const MAX_BODY_BYTES = 512 * 1024;
/** A kubelet registers with a few KiB. Reviews up to this size are limited only by their number. */
const ORDINARY_BODY_BYTES = 32 * 1024;
const MAX_LARGE_BODIES_BYTES = 2 * 1024 * 1024;

export interface AdmissionRequest {
  uid: string;
  operation?: string;
  kind?: { kind?: string };
  dryRun?: boolean;
  object: KubeNode;
}

/** Large reviews share one allowance, so they can crowd out each other but never an ordinary one. */
export class BodyBudget {
  #reserved = 0;

  /** Gives the function that returns the room, or undefined if there is no room. */
  reserve(bytes: number): (() => void) | undefined {
    const share = bytes > ORDINARY_BODY_BYTES ? bytes : 0;
    if (this.#reserved + share > MAX_LARGE_BODIES_BYTES) return undefined;
    this.#reserved += share;
    return () => void (this.#reserved -= share);
  }
}

/** The size that a request declares. One that declares none may be as large as the limit. */
export function declaredBytes({ headers }: IncomingMessage): number {
  return Number(headers["content-length"] ?? MAX_BODY_BYTES);
}

/** Undefined once the body has passed the limit. */
export function readBody(incoming: IncomingMessage): Promise<string | undefined> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let size = 0;
    incoming.on("data", (chunk: Buffer) => {
      if ((size += chunk.length) > MAX_BODY_BYTES) resolve(undefined);
      else chunks.push(chunk);
    });
    // The request lives as long as its connection, and must not keep the chunks that long.
    incoming.on("end", () => resolve(Buffer.concat(chunks.splice(0)).toString()));
    incoming.on("error", reject);
  });
}

export function parseReview(body: string): AdmissionRequest | undefined {
  try {
    const { request } = JSON.parse(body) as { request: AdmissionRequest };
    return typeof request.uid === "string" ? request : undefined;
  } catch {
    return undefined;
  }
}
