import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { Child, hasTools, tool } from "../sandbox/index.ts";
import {
  cleanLabelValue,
  keyProblem,
  kubeletMaySetLabel,
  labelValueProblem,
} from "../src/model/keys.ts";
import { parseLabelList, parseTaintList } from "../src/model/tag-lists.ts";
import { DEFAULT_GATE_TAINT, formatTaint, taintId } from "../src/model/taints.ts";
import { tagsMaySet } from "../src/rules/from-tags.ts";
import { boot, mimeParts } from "./support/node-boot.ts";
import {
  CLUSTER_FLAGS,
  EVERYTHING,
  HELD,
  KINDS,
  userDataOf,
  WORKERS,
} from "./support/node-groups.ts";

const hasShell = await hasTools("jq", "shellcheck", "cloud-init", "python");

describe.skipIf(!hasShell)("boot scripts", () => {
  test.each(KINDS)("pass shellcheck on %s, %s", async (os, kind) => {
    const group = {
      ...EVERYTHING,
      os,
      kind,
      instance_types: [],
      kubelet: { max_pods: 40 },
      tags_at_boot: true,
    };
    const config = {
      from_tags: { lists: true, allow: ["*.kubernetes.io/*", "topology.kubernetes.io/zone"] },
    };
    const script = (await mimeParts(await userDataOf(group, { args: CLUSTER_FLAGS, config }))).at(
      -1,
    ).content;
    const check = (stdin, ...args) =>
      tool("shellcheck").then((path) => new Child(path, [...args, "-"], { stdin }).exited);
    expect(await check(script)).toMatchObject({ code: 0, stdout: "" });
    if (os !== "al2" || kind !== "managed") return;
    // The hook is sourced, so its variables are set elsewhere.
    const [, hook] = /<<'END'\n(.*?)\nEND/s.exec(script);
    expect(await check(hook, "--shell=bash", "--exclude=SC2154")).toMatchObject({
      code: 0,
      stdout: "",
    });
  });

  test("AL2 tells bootstrap.sh about an IPv6 cluster", async () => {
    const args = [...CLUSTER_FLAGS, "--service-cidr=fd12::/108"];
    const { calls } = await boot(
      "al2",
      await userDataOf({ os: "al2", kind: "custom_ami" }, { args }),
    );
    expect(calls).toEqual([
      "bootstrap.sh prod --apiserver-endpoint https://ABC.gr7.us-east-1.eks.amazonaws.com --b64-cluster-ca Q0VSVElGSUNBVEU= --dns-cluster-ip fd12::a --ip-family ipv6 --service-ipv6-cidr fd12::/108 --kubelet-extra-args ",
    ]);
  });

  test("AL2 fails loudly on a bootstrap.sh that it cannot edit", async () => {
    const node = await boot("al2", await userDataOf({ ...WORKERS, os: "al2" }), {
      bootstrapScript: "#!/bin/bash\n",
    });
    expect(node.exitCodes).toEqual([1]);
    expect(node.log).toContain("bootstrap.sh is not the one expected");
  });

  test("read list tags as the controller does", async () => {
    const allow = [
      "node.kubernetes.io/ok-*",
      "node-role.kubernetes.io/*",
      "topology.kubernetes.io/zone",
    ];
    const config = {
      from_tags: { lists: true, allow },
      pins: [{ name: "pinned", value: "1", count: 1 }],
    };
    const text = await userDataOf({ tags_at_boot: true }, { config });
    const keys = [
      "a, B.c ,x.io/y,X.io/y,a/b/c,/a,a/,,-a,a b,é,pinned,notk8s.io/a,k8s.io,karpenter.sh/a",
      "node.kubernetes.io/ok-1,node.kubernetes.io/no,node.kubernetes.io/lifecycle",
      "node-role.kubernetes.io/a,topology.kubernetes.io/zone",
      "k".repeat(64),
      DEFAULT_GATE_TAINT,
    ];
    const key = fc.constantFrom(...keys.join().split(","));
    const value = fc.constantFrom(
      "",
      "=",
      "=v",
      "= v w ",
      "=é1",
      "=a=b",
      "=a:b",
      "=_v_",
      "=\tv",
      `=${"v".repeat(64)}`,
    );
    const effect = fc.constantFrom(
      ":NoSchedule",
      ":NoSchedule",
      ": no_execute ",
      "=PreferNoSchedule",
      ":Never",
      "",
    );
    const list = (...parts) =>
      fc
        .array(
          fc.tuple(...parts).map((words) => words.join("")),
          { minLength: 6, maxLength: 12 },
        )
        .map(String);
    const accepted = (items) =>
      items
        .map((item) => ({ ...item, value: cleanLabelValue(item.value) }))
        .filter(
          ({ key, value, problem }) =>
            !problem && !keyProblem(key) && !labelValueProblem(value) && tagsMaySet({ allow }, key),
        );

    const agrees = fc.property(
      list(key, value),
      list(key, value, effect),
      async (labelTag, taintTag) => {
        const tags = { "aws.eks.node/labels": labelTag, "aws.eks.node/taints": taintTag };
        const { flags } = await boot("al2023", text, { answers: [tags] });
        const [labels, taints] = flags.slice(-2).map((flag) =>
          flag
            .replace(/^[^=]*=/, "")
            .split(",")
            .filter(Boolean),
        );

        const settable = accepted(parseLabelList(labelTag)).filter(
          ({ key }) => kubeletMaySetLabel(key) && key !== "pinned",
        );
        expect(labels).toEqual(settable.map(({ key, value }) => `${key}=${value}`));
        const asked = parseTaintList(taintTag).filter(({ key }) => key !== DEFAULT_GATE_TAINT);
        const expected = [
          ...new Map(accepted(asked).map((taint) => [taintId(taint), formatTaint(taint)])).values(),
        ];
        if (accepted(asked).length < asked.length) expected.push(HELD.replace("=", ""));
        expect(new Set(taints)).toEqual(new Set(expected));
        expect(taints).toHaveLength(expected.length);
      },
    );
    await fc.assert(agrees, { seed: 5, numRuns: 25, endOnFailure: true });
  });
});
