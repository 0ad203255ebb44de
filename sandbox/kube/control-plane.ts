import { generateKeyPairSync, randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { Child, FRUGAL_GO, scratchDirectory, type ChildOptions } from "../child.ts";
import { concurrently } from "../concurrently.ts";
import { freePort, LOOPBACK, servingCertificate, type Certificate } from "../loopback.ts";
import { tool } from "../tools.ts";
import { KubeClient } from "./client.ts";
import { Etcd } from "./etcd.ts";
import { NODES, type Node, type NodeManifest } from "./objects.ts";
import { awaitPolicies } from "./admission-policies.ts";

export interface ControlPlaneOptions {
  /** Also run kube-scheduler. */
  scheduler?: boolean;
  /** Let etcd sync to disk, and both servers use every core, as in production. Off by default, which is faster. */
  durable?: boolean;
  /** False: register nodes without the not-ready taint, which saves the write that lifts it. */
  notReadyTaint?: boolean;
}

/** What the API server goes on writing for itself after its start. */
const SERVERS_OWN =
  /\/kube-system\/(extension-|kube-)?apiserver-|\/default\/kubernetes$|^\/registry\/(ipaddresses|servicecidrs)\//;
/** Kinds that leave no trace once they are deleted, unlike a CRD or a priority level. */
const PLAIN_DATA = new RegExp(
  `^/registry/(${[
    "minions|pods|events|leases|configmaps|secrets|namespaces",
    "daemonsets|deployments|replicasets|controllerrevisions|jobs|poddisruptionbudgets",
    "persistentvolume(claim)?s|storageclasses",
    "serviceaccounts|(cluster)?role(binding)?s",
    "mutatingwebhookconfigurations|validatingadmissionpolic(ies|ybindings)",
  ].join("|")})/`,
);

/** A real etcd and kube-apiserver on loopback. There is no kubelet. */
export class ControlPlane {
  readonly admin: KubeClient;
  readonly adminKubeconfig: string;
  private readonly scratch = scratchDirectory();
  private readonly adminToken = randomUUID();
  private etcd?: Child;
  private etcdUrl = "";
  private firstRevision = 0;
  private apiServer?: Child;
  private scheduler?: Child;
  private controllerManager?: Child;
  readonly server: string;
  readonly certificate: Certificate;
  readonly options: ControlPlaneOptions;

  private constructor(server: string, certificate: Certificate, options: ControlPlaneOptions) {
    this.server = server;
    this.certificate = certificate;
    this.options = options;
    this.admin = KubeClient.connect(server, certificate.cert, this.adminToken);
    this.adminKubeconfig = this.kubeconfig({ token: this.adminToken });
  }

  static async start(options: ControlPlaneOptions = {}): Promise<ControlPlane> {
    const server = `https://${LOOPBACK}:${await freePort()}`;
    const cluster = new ControlPlane(server, await servingCertificate(), options);
    try {
      cluster.writeCredentials();
      await cluster.startEtcd();
      await cluster.startApiServer();
      cluster.firstRevision = await new Etcd(cluster.etcdUrl).revision();
      if (options.scheduler) await cluster.startScheduler();
      return cluster;
    } catch (error) {
      await cluster.stop();
      throw error;
    }
  }

  /** Of etcd and the API server. */
  get pids(): number[] {
    return [this.etcd, this.apiServer].flatMap((child) => child?.pid ?? []);
  }

  /** Writes a file that lasts as long as the cluster, and returns its path. */
  writeFile(name: string, content: string | Buffer): string {
    const path = this.path(name);
    writeFileSync(path, content, { mode: 0o600 });
    return path;
  }

  /** Writes a kubeconfig for `user`, such as `{ token }` or `{ exec }`, and returns its path. */
  kubeconfig(user: object, { server = this.server, namespace = "default" } = {}): string {
    const name = "sandbox";
    const ca = Buffer.from(this.certificate.cert).toString("base64");
    const config = {
      apiVersion: "v1",
      kind: "Config",
      "current-context": name,
      clusters: [{ name, cluster: { server, "certificate-authority-data": ca } }],
      users: [{ name, user }],
      contexts: [{ name, context: { cluster: name, user: name, namespace } }],
    };
    return this.writeFile(`kubeconfig-${randomUUID()}`, JSON.stringify(config));
  }

  /** Kills the API server, as a crash would. Its data stays in etcd. */
  async stopApiServer(): Promise<void> {
    await this.apiServer?.stop("SIGKILL");
  }

  /** Starts the API server on its usual port, unless it is running, and waits until it is ready. */
  async startApiServer(): Promise<void> {
    if (!this.apiServer?.running) {
      this.apiServer = new Child(await tool("kube-apiserver"), this.apiServerFlags(), this.tuning);
    }
    const answers = (path: string): Promise<boolean> =>
      this.admin.text("GET", path).then(
        () => true,
        () => false,
      );
    await this.apiServer.until("it was ready", () => answers("/readyz"));
    await this.apiServer.until("it made a namespace", () => answers("/api/v1/namespaces/default"));
  }

  async restartApiServer(): Promise<void> {
    await this.stopApiServer();
    await this.startApiServer();
  }

  async startScheduler(): Promise<void> {
    if (this.scheduler?.running) return;
    this.scheduler = new Child(
      await tool("kube-scheduler"),
      [`--kubeconfig=${this.adminKubeconfig}`, "--leader-elect=false", "--secure-port=0"],
      this.tuning,
    );
  }

  /** Runs these of kube-controller-manager's controllers, such as `taint-eviction-controller`. */
  async startControllerManager(controllers: readonly string[]): Promise<void> {
    await this.controllerManager?.stop("SIGKILL");
    this.controllerManager = new Child(
      await tool("kube-controller-manager"),
      [
        `--kubeconfig=${this.adminKubeconfig}`,
        `--controllers=${controllers.join()}`,
        "--leader-elect=false",
        "--secure-port=0",
        "--kube-api-qps=200",
        "--kube-api-burst=400",
        // No kubelet reports here, and the nodes must not turn NotReady for that.
        "--node-monitor-grace-period=1h",
        "--node-startup-grace-period=1h",
      ],
      this.tuning,
    );
  }

  /**
   * Writes nodes to etcd, as if they had registered `seconds` ago. The API server lets nobody set a
   * creation time, and a running controller may not notice a new one.
   */
  async storeNodes(nodes: readonly (Node | NodeManifest)[], seconds = 0): Promise<void> {
    const creationTimestamp = new Date(Date.now() - seconds * 1000).toISOString();
    const entries = nodes.map((node) => {
      const metadata = {
        uid: randomUUID(),
        ...node.metadata,
        creationTimestamp,
        resourceVersion: undefined,
      };
      const stored = JSON.stringify({ ...node, apiVersion: "v1", kind: "Node", metadata });
      return [`/registry/minions/${metadata.name}`, stored] as const;
    });
    await new Etcd(this.etcdUrl).put(entries);
  }

  async backdateNodes(seconds = 3600): Promise<void> {
    await this.storeNodes(await this.admin.nodes(), seconds);
  }

  /** Takes the cluster back to how it started. Gives false where only a new one would be the same. */
  async rewind(): Promise<boolean> {
    for (const child of [this.controllerManager, this.scheduler]) await child?.stop("SIGKILL");
    if (!this.apiServer?.running) return false;
    const etcd = new Etcd(this.etcdUrl);
    const written = (await etcd.writtenSince(this.firstRevision)).filter(
      ({ key }) => !SERVERS_OWN.test(key),
    );
    if (
      written.some(({ key, createdAt }) => createdAt <= this.firstRevision || !PLAIN_DATA.test(key))
    )
      return false;
    await concurrently(written, 16, ({ key }) => etcd.delete(key));
    if (written.some(({ key }) => key.includes("/validatingadmissionpolic")))
      await awaitPolicies(this.admin);
    return true;
  }

  /**
   * Deletes whole directories of etcd, such as `pods/default`. The API server would delete their
   * objects one by one, which costs about as much as making them did.
   */
  async empty(directories: readonly string[]): Promise<void> {
    await new Etcd(this.etcdUrl).deleteDirectories(directories.map((each) => `/registry/${each}`));
    const cached = (): Promise<unknown[]> => this.admin.list(`${NODES}?resourceVersion=0`);
    if (directories.includes("minions"))
      await this.apiServer?.until("it forgot its nodes", async () => (await cached()).length === 0);
  }

  /** Sends etcd and the API server a signal, such as SIGSTOP. */
  signal(signal: NodeJS.Signals): void {
    for (const child of [this.etcd, this.apiServer]) child?.signal(signal);
  }

  async stop(): Promise<void> {
    this.admin.close();
    for (const child of [this.controllerManager, this.scheduler, this.apiServer, this.etcd])
      await child?.stop("SIGKILL");
    await this.scratch.remove();
  }

  private get tuning(): ChildOptions {
    return this.options.durable ? {} : { env: FRUGAL_GO };
  }

  private path(name: string): string {
    return join(this.scratch.path, name);
  }

  private writeCredentials(): void {
    const { privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
    this.writeFile("service-accounts.key", privateKey.export({ type: "sec1", format: "pem" }));
    this.writeFile("serving.crt", this.certificate.cert);
    this.writeFile("serving.key", this.certificate.key);
    this.writeFile("tokens.csv", `${this.adminToken},admin,admin,system:masters\n`);
  }

  private async startEtcd(): Promise<void> {
    const url = `http://${LOOPBACK}:${await freePort()}`;
    const peerUrl = `http://${LOOPBACK}:${await freePort()}`;
    this.etcdUrl = url;
    this.etcd = new Child(
      await tool("etcd"),
      [
        `--data-dir=${this.path("etcd")}`,
        `--listen-client-urls=${url}`,
        `--advertise-client-urls=${url}`,
        `--listen-peer-urls=${peerUrl}`,
        `--initial-advertise-peer-urls=${peerUrl}`,
        `--initial-cluster=default=${peerUrl}`,
        `--quota-backend-bytes=${8 * 2 ** 30}`,
        `--unsafe-no-fsync=${!this.options.durable}`,
        // A lone member still waits out an election before it serves, and quicker ticks cost idle CPU.
        "--heartbeat-interval=100",
        "--election-timeout=500",
        "--logger=zap",
        "--log-level=error",
      ],
      this.tuning,
    );
    await this.etcd.until("it was healthy", () =>
      fetch(`${url}/health`).then(
        (response) => response.ok,
        () => false,
      ),
    );
  }

  private apiServerFlags(): string[] {
    // These wait on controllers that do not run here.
    const disabled = ["ServiceAccount", "StorageObjectInUseProtection"];
    if (this.options.notReadyTaint === false) disabled.push("TaintNodesByCondition");
    return [
      `--etcd-servers=${this.etcdUrl}`,
      `--bind-address=${LOOPBACK}`,
      `--advertise-address=${LOOPBACK}`,
      `--secure-port=${new URL(this.server).port}`,
      "--endpoint-reconciler-type=none",
      "--service-cluster-ip-range=10.100.0.0/16",
      `--tls-cert-file=${this.path("serving.crt")}`,
      `--tls-private-key-file=${this.path("serving.key")}`,
      `--token-auth-file=${this.path("tokens.csv")}`,
      "--service-account-issuer=https://kubernetes.default.svc",
      `--service-account-key-file=${this.path("service-accounts.key")}`,
      `--service-account-signing-key-file=${this.path("service-accounts.key")}`,
      "--authorization-mode=Node,RBAC",
      "--enable-admission-plugins=NodeRestriction,PodSecurity,ValidatingAdmissionPolicy",
      `--disable-admission-plugins=${disabled.join()}`,
      "--delete-collection-workers=16",
    ];
  }
}
