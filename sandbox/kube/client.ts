import type { IncomingMessage, OutgoingHttpHeaders } from "node:http";
import { Agent, request } from "node:https";
import { createInterface } from "node:readline";
import { text as readBody } from "node:stream/consumers";
import { NODES, type KubeObject, type Node } from "./objects.ts";

const PATCH_TYPES = {
  merge: "application/merge-patch+json",
  json: "application/json-patch+json",
  strategic: "application/strategic-merge-patch+json",
};

export type PatchType = keyof typeof PATCH_TYPES;

/** Asks the API server to leave out spec and status. */
export const METADATA_ONLY = {
  accept: "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1",
};

export class KubeError extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

export interface WatchEvent<T> {
  type: "ADDED" | "MODIFIED" | "DELETED";
  object: T;
}

export interface Watch {
  /** Ends the watch, and throws if it had broken, since events may then have been missed. */
  stop(): void;
}

/** A plain client. Paths are the API's own, such as `/api/v1/namespaces/default/pods`. */
export class KubeClient {
  readonly server: string;
  private readonly agent: Agent;
  private readonly headers: OutgoingHttpHeaders;

  constructor(server: string, agent: Agent, headers: OutgoingHttpHeaders) {
    this.server = server;
    this.agent = agent;
    this.headers = headers;
  }

  static connect(server: string, ca: string, token: string): KubeClient {
    const agent = new Agent({ ca, keepAlive: true });
    return new KubeClient(server, agent, { authorization: `Bearer ${token}` });
  }

  /** The same connections with other headers, such as another token. */
  with(headers: OutgoingHttpHeaders): KubeClient {
    return new KubeClient(this.server, this.agent, { ...this.headers, ...headers });
  }

  /** Acts as that node's kubelet, under the Node authorizer and NodeRestriction. */
  asKubelet(name: string): KubeClient {
    return this.with({
      "impersonate-user": `system:node:${name}`,
      "impersonate-group": ["system:nodes", "system:authenticated"],
    });
  }

  get<T = KubeObject>(path: string): Promise<T> {
    return this.json("GET", path);
  }

  async list<T = KubeObject>(path: string): Promise<T[]> {
    return (await this.get<{ items: T[] }>(path)).items;
  }

  create<T = KubeObject>(path: string, object: object): Promise<T> {
    return this.json("POST", path, object);
  }

  replace<T = KubeObject>(path: string, object: object): Promise<T> {
    return this.json("PUT", path, object);
  }

  patch<T = KubeObject>(path: string, patch: object, type: PatchType = "merge"): Promise<T> {
    return this.with({ "content-type": PATCH_TYPES[type] }).json("PATCH", path, patch);
  }

  /** Deletes an object or a whole collection, with no grace period. */
  async delete(path: string): Promise<void> {
    await this.text("DELETE", path, '{"gracePeriodSeconds":0}');
  }

  node(name: string): Promise<Node> {
    return this.get(`${NODES}/${name}`);
  }

  nodes(labelSelector = ""): Promise<Node[]> {
    return this.list(`${NODES}?labelSelector=${encodeURIComponent(labelSelector)}`);
  }

  patchNode(name: string, patch: object, type?: PatchType): Promise<Node> {
    return this.patch(`${NODES}/${name}`, patch, type);
  }

  /** A strategic patch, so conditions merge by type. */
  patchNodeStatus(name: string, status: object): Promise<Node> {
    return this.patch(`${NODES}/${name}/status`, { status }, "strategic");
  }

  /** Reports every change to a collection from now on. It does not reconnect. */
  async watch<T = Node>(path: string, onEvent: (event: WatchEvent<T>) => void): Promise<Watch> {
    const query = path + (path.includes("?") ? "&" : "?");
    const lister = this.with({ accept: "application/json" });
    const { resourceVersion } = (await lister.get(`${query}limit=1`)).metadata;
    const response = await this.send("GET", `${query}watch=1&resourceVersion=${resourceVersion}`);
    let failure: Error | undefined;
    response.on("close", () => (failure ??= new Error(`The watch of ${path} ended early`)));
    createInterface({ input: response })
      .on("error", (error: Error) => (failure ??= error))
      .on("line", (line) => {
        // A server that ends the stream may leave half a line.
        if (response.readableEnded) return;
        const event = JSON.parse(line);
        if (event.type === "ERROR") failure ??= new Error(event.object.message);
        else onEvent(event);
      });
    return {
      stop() {
        response.destroy();
        if (failure) throw failure;
      },
    };
  }

  /** Any request, with its reply unparsed. */
  async text(method: string, path: string, body?: string): Promise<string> {
    return readBody(await this.send(method, path, body));
  }

  close(): void {
    this.agent.destroy();
  }

  private async json<T>(method: string, path: string, body?: object): Promise<T> {
    return JSON.parse(await this.text(method, path, body && JSON.stringify(body)));
  }

  private async send(method: string, path: string, body = ""): Promise<IncomingMessage> {
    const headers = {
      "content-type": "application/json",
      "content-length": Buffer.byteLength(body),
      ...this.headers,
    };
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      request(this.server + path, { method, headers, agent: this.agent }, resolve)
        .on("error", reject)
        .end(body);
    });
    const status = response.statusCode ?? 0;
    if (status < 300) return response;
    throw new KubeError(status, `${method} ${path}: ${status} ${await readBody(response)}`);
  }
}
