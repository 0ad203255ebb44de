import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { CLUSTER_NAME, hasTools, runProgram, scratchDirectory } from "../sandbox/index.ts";
import { EVERY_FEATURE } from "./support/every-feature.ts";
import { tofuFor } from "./support/tofu.ts";

/** Feeds the module the CLI's own output, as the documentation does. */
const WITH_PRINTED_POLICY = `
mock_provider "aws" {
  mock_resource "aws_iam_role" {
    defaults = { arn = "arn:aws:iam::111122223333:role/labeler" }
  }
}

run "takes_the_output_of_permissions_iam" {
  command = plan

  variables {
    policy_json  = file("policy.json")
    cluster_name = "${CLUSTER_NAME}"
  }

  assert {
    condition     = jsondecode(aws_iam_role_policy.this.policy) == jsondecode(file("policy.json"))
    error_message = "The role must have exactly the policy that was printed."
  }
}

run "refuses_the_policy_of_another_cluster" {
  command = plan

  variables {
    policy_json  = file("policy.json")
    cluster_name = "${CLUSTER_NAME.slice(0, -1)}"
  }

  expect_failures = [aws_iam_role_policy.this]
}
`;

describe.skipIf(!(await hasTools("tofu")))("terraform/modules/controller", () => {
  let scratch, tofu;
  beforeAll(async () => {
    scratch = scratchDirectory();
    const { stdout } = await runProgram(["permissions", "iam"], { config: EVERY_FEATURE });
    tofu = await tofuFor("controller", scratch.path, {
      "policy.json": stdout,
      "tests/printed.tftest.hcl": WITH_PRINTED_POLICY,
    });
  });
  afterAll(async () => {
    await tofu?.stop();
    await scratch?.remove();
  });

  test("is formatted and valid", async () => {
    await tofu("fmt", "-check", "-recursive");
    expect(await tofu("validate")).toContain("The configuration is valid");
  });

  test("passes its tests against the AWS provider's schema", async () => {
    expect(await tofu("test")).toContain("Success! 7 passed, 0 failed");
  }, 300_000);
});
