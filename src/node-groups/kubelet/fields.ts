/**
 * Every kubelet setting, one row each. The config's schema, the writers and the readers all follow
 * this table.
 *
 * Fields: https://github.com/kubernetes/kubelet/blob/master/config/v1beta1/types.go
 * Bottlerocket: KubernetesSettingsV1 in https://github.com/bottlerocket-os/bottlerocket-settings-sdk
 */
import type { ValueType } from "./value-types.ts";

export interface Field {
  /** Its path in a KubeletConfiguration, joined by dots. */
  name: string;
  type: ValueType;
  /** The kubelet's flag for it, without the dashes. */
  flag?: string;
  /** Its key under Bottlerocket's `settings.kubernetes`. */
  bottlerocket?: string;
  /** Whether every version of Karpenter takes it in an EC2NodeClass's `spec.kubelet`. */
  karpenter?: true;
  /** Its own key in a node group's `kubelet`, if it has one beside its place in `config`. */
  shorthand?: string;
}

const LARGE = Number.MAX_SAFE_INTEGER;
const RESOURCES = ["cpu", "memory", "ephemeral-storage", "pid"];
const SIGNALS = [
  ...["memory", "allocatableMemory", "pid"].map((source) => `${source}.available`),
  ...["nodefs", "imagefs", "containerfs"].flatMap((fs) => [`${fs}.available`, `${fs}.inodesFree`]),
];

const int = (min = 0, max = 2 ** 31 - 1): ValueType => ({ kind: "integer", min, max });
const oneOf = (...options: string[]): ValueType => ({ kind: "text", options });
const listOf = (of: ValueType): ValueType => ({ kind: "list", of });
const mapOf = (of: ValueType): ValueType => ({ kind: "map", of });
const bySignal = (of: ValueType): ValueType => ({ kind: "map", of, keys: SIGNALS });
const records = (fields: Record<string, ValueType>): ValueType =>
  listOf({ kind: "record", fields });
const bool: ValueType = { kind: "boolean" };
const number: ValueType = { kind: "number" };
const text: ValueType = { kind: "text" };
const duration: ValueType = { kind: "duration" };
const quantity: ValueType = { kind: "quantity" };
const threshold: ValueType = { kind: "threshold" };
const cpus: ValueType = { kind: "cpus" };
const reservation: ValueType = { kind: "map", of: quantity, keys: RESOURCES };
const thresholds: ValueType = { kind: "map", of: threshold, keys: SIGNALS, sign: "<" };
const texts = listOf(text);
const percent = int(0, 100);
const port = int(0, 65_535);

type Names = Omit<Field, "name" | "type">;

const row = (name: string, type: ValueType, names: Names = {}): Field => ({ name, type, ...names });
/** For a field whose flag and Bottlerocket key are spelt alike. */
const both = (flag: string): Names => ({ flag, bottlerocket: flag });
const main = (flag: string): Names => ({
  ...both(flag),
  karpenter: true,
  shorthand: flag.replaceAll("-", "_"),
});

/** The fields of a KubeletConfiguration, except `registerWithTaints`. */
export const CONFIG_FIELDS: readonly Field[] = [
  row("maxPods", int(), main("max-pods")),
  row("kubeReserved", reservation, main("kube-reserved")),
  row("systemReserved", reservation, main("system-reserved")),
  row("evictionHard", thresholds, main("eviction-hard")),
  row("evictionSoft", thresholds, main("eviction-soft")),
  row("evictionSoftGracePeriod", bySignal(duration), main("eviction-soft-grace-period")),

  row("address", text, { flag: "address" }),
  row("allowedUnsafeSysctls", texts, both("allowed-unsafe-sysctls")),
  row("authentication.anonymous.enabled", bool, { flag: "anonymous-auth" }),
  row("authentication.webhook.cacheTTL", duration, {
    flag: "authentication-token-webhook-cache-ttl",
  }),
  row("authentication.webhook.enabled", bool, { flag: "authentication-token-webhook" }),
  row("authentication.x509.clientCAFile", text, { flag: "client-ca-file" }),
  row("authorization.mode", oneOf("AlwaysAllow", "Webhook"), { flag: "authorization-mode" }),
  row("authorization.webhook.cacheAuthorizedTTL", duration, {
    flag: "authorization-webhook-cache-authorized-ttl",
  }),
  row("authorization.webhook.cacheUnauthorizedTTL", duration, {
    flag: "authorization-webhook-cache-unauthorized-ttl",
  }),
  row("cgroupDriver", oneOf("cgroupfs", "systemd"), { flag: "cgroup-driver" }),
  row("cgroupRoot", text, { flag: "cgroup-root" }),
  row("cgroupsPerQOS", bool, { flag: "cgroups-per-qos" }),
  row("clusterDNS", texts, {
    flag: "cluster-dns",
    bottlerocket: "cluster-dns-ip",
    karpenter: true,
  }),
  row("clusterDomain", text, both("cluster-domain")),
  row("configMapAndSecretChangeDetectionStrategy", oneOf("Get", "Cache", "Watch")),
  row("containerLogMaxFiles", int(2), both("container-log-max-files")),
  row("containerLogMaxSize", quantity, both("container-log-max-size")),
  row("containerLogMaxWorkers", int(1), { bottlerocket: "container-log-max-workers" }),
  row("containerLogMonitorInterval", duration, { bottlerocket: "container-log-monitor-interval" }),
  row("containerRuntimeEndpoint", text, { flag: "container-runtime-endpoint" }),
  row("contentType", text, { flag: "kube-api-content-type" }),
  row("cpuCFSQuota", bool, {
    flag: "cpu-cfs-quota",
    bottlerocket: "cpu-cfs-quota-enforced",
    karpenter: true,
  }),
  row("cpuCFSQuotaPeriod", duration, { flag: "cpu-cfs-quota-period" }),
  row("cpuManagerPolicy", oneOf("none", "static"), both("cpu-manager-policy")),
  row("cpuManagerPolicyOptions", mapOf(text), both("cpu-manager-policy-options")),
  row("cpuManagerReconcilePeriod", duration, both("cpu-manager-reconcile-period")),
  row("crashLoopBackOff.maxContainerRestartPeriod", duration),
  row("defaultPodSysctls", mapOf(text)),
  row("enableContentionProfiling", bool, { flag: "contention-profiling" }),
  row("enableControllerAttachDetach", bool, { flag: "enable-controller-attach-detach" }),
  row("enableDebugFlagsHandler", bool),
  row("enableDebuggingHandlers", bool, { flag: "enable-debugging-handlers" }),
  row("enableProfilingHandler", bool),
  row("enableServer", bool, { flag: "enable-server" }),
  row("enableSystemLogHandler", bool),
  row("enableSystemLogQuery", bool),
  row("enforceNodeAllocatable", texts, { flag: "enforce-node-allocatable" }),
  row("eventBurst", int(), both("event-burst")),
  row("eventRecordQPS", int(), both("event-qps")),
  row("evictionMaxPodGracePeriod", int(-1), {
    ...both("eviction-max-pod-grace-period"),
    karpenter: true,
  }),
  row("evictionMinimumReclaim", bySignal(threshold), { flag: "eviction-minimum-reclaim" }),
  row("evictionPressureTransitionPeriod", duration, {
    flag: "eviction-pressure-transition-period",
  }),
  row("failCgroupV1", bool, { bottlerocket: "fail-cgroup-v1" }),
  row("failSwapOn", bool, { flag: "fail-swap-on" }),
  row("featureGates", mapOf(bool), { flag: "feature-gates" }),
  row("fileCheckFrequency", duration, { flag: "file-check-frequency" }),
  row("hairpinMode", oneOf("promiscuous-bridge", "hairpin-veth", "none"), { flag: "hairpin-mode" }),
  row("healthzBindAddress", text, { flag: "healthz-bind-address" }),
  row("healthzPort", port, { flag: "healthz-port" }),
  row("httpCheckFrequency", duration, { flag: "http-check-frequency" }),
  row("imageGCHighThresholdPercent", percent, {
    flag: "image-gc-high-threshold",
    bottlerocket: "image-gc-high-threshold-percent",
    karpenter: true,
  }),
  row("imageGCLowThresholdPercent", percent, {
    flag: "image-gc-low-threshold",
    bottlerocket: "image-gc-low-threshold-percent",
    karpenter: true,
  }),
  row("imageMaximumGCAge", duration, { bottlerocket: "image-maximum-gc-age" }),
  row("imageMinimumGCAge", duration, {
    flag: "minimum-image-ttl-duration",
    bottlerocket: "image-minimum-gc-age",
  }),
  row("imagePullCredentialsVerificationPolicy", text),
  row("imageServiceEndpoint", text, { flag: "image-service-endpoint" }),
  row("iptablesDropBit", int(0, 31)),
  row("iptablesMasqueradeBit", int(0, 31)),
  row("kernelMemcgNotification", bool, { flag: "kernel-memcg-notification" }),
  row("kubeAPIBurst", int(), both("kube-api-burst")),
  row("kubeAPIQPS", int(), both("kube-api-qps")),
  row("kubeletCgroups", text, { flag: "kubelet-cgroups" }),
  row("kubeReservedCgroup", text, { flag: "kube-reserved-cgroup" }),
  row("localStorageCapacityIsolation", bool, { flag: "local-storage-capacity-isolation" }),
  row("logging.flushFrequency", duration, { flag: "log-flush-frequency" }),
  row("logging.format", oneOf("text", "json"), { flag: "logging-format" }),
  row("logging.options.json.infoBufferSize", quantity),
  row("logging.options.json.splitStream", bool),
  row("logging.options.text.infoBufferSize", quantity),
  row("logging.options.text.splitStream", bool),
  row("logging.verbosity", int(0, 255), { flag: "v", bottlerocket: "log-level" }),
  row("logging.vmodule", records({ filePattern: text, verbosity: int() })),
  row("makeIPTablesUtilChains", bool, { flag: "make-iptables-util-chains" }),
  row("maxOpenFiles", int(0, LARGE), { flag: "max-open-files" }),
  row("maxParallelImagePulls", int(1), { bottlerocket: "max-parallel-image-pulls" }),
  row("memoryManagerPolicy", oneOf("None", "Static"), both("memory-manager-policy")),
  row("memoryReservationPolicy", text),
  row("memorySwap.swapBehavior", oneOf("NoSwap", "LimitedSwap"), {
    bottlerocket: "memory-swap-behavior",
  }),
  row("memoryThrottlingFactor", number),
  row("mergeDefaultEvictionSettings", bool),
  row("nodeLeaseDurationSeconds", int(1)),
  row("nodeStatusMaxImages", int(-1), { flag: "node-status-max-images" }),
  row("nodeStatusReportFrequency", duration),
  row("nodeStatusUpdateFrequency", duration, { flag: "node-status-update-frequency" }),
  row("oomScoreAdj", int(-1000, 1000), { flag: "oom-score-adj" }),
  row("podCIDR", text, { flag: "pod-cidr" }),
  row("podLogsDir", text),
  row("podPidsLimit", int(-1, LARGE), { flag: "pod-max-pids", bottlerocket: "pod-pids-limit" }),
  row("podsPerCore", int(), { flag: "pods-per-core", karpenter: true }),
  row("port", port, { flag: "port" }),
  row("preloadedImagesVerificationAllowlist", texts),
  row("protectKernelDefaults", bool, { flag: "protect-kernel-defaults" }),
  row("providerID", text, both("provider-id")),
  row("qosReserved", mapOf(text), { flag: "qos-reserved" }),
  row("readOnlyPort", port, { flag: "read-only-port" }),
  row("registerNode", bool, { flag: "register-node" }),
  row("registryBurst", int(), both("registry-burst")),
  row("registryPullQPS", int(), both("registry-qps")),
  row("reservedMemory", records({ numaNode: int(), limits: mapOf(quantity) })),
  row("reservedSystemCPUs", cpus, both("reserved-cpus")),
  row("resolvConf", text, { flag: "resolv-conf" }),
  row("rotateCertificates", bool, { flag: "rotate-certificates" }),
  row("runOnce", bool, { flag: "runonce" }),
  row("runtimeRequestTimeout", duration, { flag: "runtime-request-timeout" }),
  row("seccompDefault", bool, both("seccomp-default")),
  row("serializeImagePulls", bool, { flag: "serialize-image-pulls" }),
  row("serverTLSBootstrap", bool, {
    flag: "rotate-server-certificates",
    bottlerocket: "server-tls-bootstrap",
  }),
  row("showHiddenMetricsForVersion", text),
  row("shutdownGracePeriod", duration, { bottlerocket: "shutdown-grace-period" }),
  row(
    "shutdownGracePeriodByPodPriority",
    records({ priority: int(-LARGE), shutdownGracePeriodSeconds: int() }),
  ),
  row("shutdownGracePeriodCriticalPods", duration, {
    bottlerocket: "shutdown-grace-period-for-critical-pods",
  }),
  row("singleProcessOOMKill", bool, { bottlerocket: "single-process-oom-kill" }),
  row("staticPodPath", text, { flag: "pod-manifest-path" }),
  row("staticPodURL", text, { flag: "manifest-url" }),
  row("staticPodURLHeader", mapOf(texts)),
  row("streamingConnectionIdleTimeout", duration, { flag: "streaming-connection-idle-timeout" }),
  row("syncFrequency", duration, { flag: "sync-frequency" }),
  row("systemCgroups", text, { flag: "system-cgroups" }),
  row("systemReservedCgroup", text, { flag: "system-reserved-cgroup" }),
  row("tlsCertFile", text, { flag: "tls-cert-file" }),
  row("tlsCipherSuites", texts, { flag: "tls-cipher-suites" }),
  row("tlsCurvePreferences", listOf(int())),
  row("tlsMinVersion", text, { flag: "tls-min-version" }),
  row("tlsPrivateKeyFile", text, { flag: "tls-private-key-file" }),
  row(
    "topologyManagerPolicy",
    oneOf("none", "best-effort", "restricted", "single-numa-node"),
    both("topology-manager-policy"),
  ),
  row("topologyManagerPolicyOptions", mapOf(text), { flag: "topology-manager-policy-options" }),
  row("topologyManagerScope", oneOf("container", "pod"), both("topology-manager-scope")),
  row("tracing.endpoint", text),
  row("tracing.samplingRatePerMillion", int(0, 1_000_000)),
  row("userNamespaces.idsPerPod", int(65_536, LARGE), { bottlerocket: "ids-per-pod" }),
  row("volumePluginDir", text, { flag: "volume-plugin-dir" }),
  row("volumeStatsAggPeriod", duration, { flag: "volume-stats-agg-period" }),
];

export const LABELS = row("labels", mapOf(text), both("node-labels"));
/** A map from each taint's `KEY:EFFECT` to its value. */
export const TAINTS = row("taints", mapOf(text), {
  flag: "register-with-taints",
  bottlerocket: "node-taints",
});
/** This one is nodeadm's, which works out `maxPods` and reserved memory from it. */
export const MAX_PODS_EXPRESSION = row("maxPodsExpression", text, {
  shorthand: "max_pods_expression",
});

export const FIELDS: readonly Field[] = [...CONFIG_FIELDS, MAX_PODS_EXPRESSION, LABELS, TAINTS];

const BY_NAME = new Map(FIELDS.map((field) => [field.name, field]));

export const MAX_PODS = { field: fieldNamed("maxPods") };

export function fieldNamed(name: string): Field {
  const field = BY_NAME.get(name);
  if (!field) throw new Error(`no kubelet setting is named ${name}`);
  return field;
}
