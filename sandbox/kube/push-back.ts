/** A cluster that pushes back: a site's own admission webhook, and a tight priority level. */
import { once } from "node:events";
import { createServer } from "node:https";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { LOOPBACK, servingCertificate } from "../loopback.ts";
import type { KubeClient } from "./client.ts";
import type { Node } from "./objects.ts";

const ADMISSION = "/apis/admissionregistration.k8s.io/v1";
const FLOW_CONTROL = "/apis/flowcontrol.apiserver.k8s.io/v1";

/** The site's webhook is consulted when a service account updates a node that has this label. */
export const POLICED_LABEL = "other.example.com/policed";

/** The members of an AdmissionResponse, without its uid. */
export type Verdict = object;

export const ALLOW: Verdict = { allowed: true };

export function refusal(code: number, message: string): Verdict {
  return { allowed: false, status: { code, message } };
}

export function mutation(...operations: object[]): Verdict {
  return { allowed: true, patchType: "JSONPatch", patch: btoa(JSON.stringify(operations)) };
}

export interface SiteWebhook {
  /** Replace this to change the webhook's mind. */
  decide: (node: Node) => Verdict | Promise<Verdict>;
  /** How many reviews it has had. */
  reviews: number;
  stop(): Promise<void>;
}

/** Installs a webhook that allows everything. The API server starts to consult it a moment later. */
export async function startSiteWebhook(kube: KubeClient): Promise<SiteWebhook> {
  const certificate = await servingCertificate();
  const server = createServer(certificate, (incoming, response) => {
    const review = async (): Promise<void> => {
      const { request } = JSON.parse(await text(incoming)) as {
        request: { uid: string; object: Node };
      };
      webhook.reviews += 1;
      const verdict = { uid: request.uid, ...(await webhook.decide(request.object)) };
      response.setHeader("content-type", "application/json");
      response.end(
        JSON.stringify({
          apiVersion: "admission.k8s.io/v1",
          kind: "AdmissionReview",
          response: verdict,
        }),
      );
    };
    review().catch(() => response.destroy());
  });
  await once(server.listen(0, LOOPBACK), "listening");
  const { port } = server.address() as AddressInfo;
  const name = `site-${port}`;
  const configurations = `${ADMISSION}/mutatingwebhookconfigurations`;
  const webhook: SiteWebhook = {
    decide: () => ALLOW,
    reviews: 0,
    async stop() {
      await kube.delete(`${configurations}/${name}`);
      server.close().closeAllConnections();
    },
  };
  await kube.create(configurations, {
    metadata: { name },
    webhooks: [
      {
        name: "site.example.com",
        admissionReviewVersions: ["v1"],
        sideEffects: "None",
        objectSelector: { matchExpressions: [{ key: POLICED_LABEL, operator: "Exists" }] },
        matchConditions: [
          {
            name: "accounts",
            expression: 'request.userInfo.username.startsWith("system:serviceaccount:")',
          },
        ],
        rules: [
          { operations: ["UPDATE"], apiGroups: [""], apiVersions: ["v1"], resources: ["nodes"] },
        ],
        clientConfig: { url: `https://${LOOPBACK}:${port}/`, caBundle: btoa(certificate.cert) },
      },
    ],
  });
  return webhook;
}

/** Waits until the API server consults `webhook` when `client` updates the policed node `name`. */
export async function untilConsulted(
  webhook: SiteWebhook,
  client: KubeClient,
  name: string,
): Promise<void> {
  const before = webhook.reviews;
  for (let attempt = 0; webhook.reviews === before; attempt++) {
    if (attempt === 600) throw new Error("The API server never consulted the site's webhook");
    await client.patchNode(`${name}?dryRun=All`, {}).catch(() => undefined);
    await sleep(50);
  }
}

/** Gives all service accounts together one share of the API server, beyond which they get 429. */
export async function tightenPriority(kube: KubeClient): Promise<{ lift(): Promise<void> }> {
  const metadata = { name: "tight" };
  await kube.create(`${FLOW_CONTROL}/prioritylevelconfigurations`, {
    metadata,
    spec: {
      type: "Limited",
      limited: {
        nominalConcurrencyShares: 1,
        borrowingLimitPercent: 0,
        lendablePercent: 0,
        limitResponse: { type: "Reject" },
      },
    },
  });
  const everything = { verbs: ["*"], apiGroups: ["*"], resources: ["*"], namespaces: ["*"] };
  await kube.create(`${FLOW_CONTROL}/flowschemas`, {
    metadata,
    spec: {
      matchingPrecedence: 500,
      priorityLevelConfiguration: metadata,
      rules: [
        {
          subjects: [{ kind: "Group", group: { name: "system:serviceaccounts" } }],
          resourceRules: [{ ...everything, clusterScope: true }],
        },
      ],
    },
  });
  return {
    async lift() {
      for (const kind of ["flowschemas", "prioritylevelconfigurations"])
        await kube.delete(`${FLOW_CONTROL}/${kind}/${metadata.name}`);
    },
  };
}
