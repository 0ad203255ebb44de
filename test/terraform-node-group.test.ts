import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { hasTools, runProgram, scratchDirectory } from "../sandbox/index.ts";
import { userDataOf, WORKERS } from "./support/node-groups.ts";
import { tofuFor } from "./support/tofu.ts";

/** Feeds the module the CLI's own output, as the documentation does. */
const WITH_RENDERED_GROUP = `
mock_provider "aws" {
  mock_resource "aws_launch_template" {
    defaults = { id = "lt-0123456789abcdef0" }
  }
}

run "takes_the_output_of_user_data" {
  command = plan

  plan_options {
    target = [aws_launch_template.this]
  }

  variables {
    group         = jsondecode(file("workers.json"))
    cluster_name  = "prod"
    node_role_arn = "arn:aws:iam::111122223333:role/node"
    subnet_ids    = ["subnet-0123456789abcdef0"]
  }

  assert {
    condition     = base64decode(aws_launch_template.this.user_data) == file("workers.txt")
    error_message = "The launch template must carry exactly what user-data prints."
  }
}
`;

/** Plain resources beside the module, with templates that the plan knows only by reference. */
const PLAIN_RESOURCES = `
provider "aws" {
  region                      = "us-east-1"
  skip_credentials_validation = true
  skip_metadata_api_check     = true
  skip_requesting_account_id  = true
}

resource "aws_launch_template" "pool" {
  for_each  = { small = 20, large = 50 }
  image_id  = "ami-12345678"
  user_data = base64gzip("#!/bin/bash\\n/etc/eks/bootstrap.sh prod --kubelet-extra-args --max-pods=\${each.value}")
}

resource "aws_autoscaling_group" "pool" {
  for_each            = { small = "m5.large", large = "m5.xlarge" }
  min_size            = 1
  max_size            = 1
  vpc_zone_identifier = ["subnet-1"]

  mixed_instances_policy {
    launch_template {
      launch_template_specification {
        launch_template_id = aws_launch_template.pool[each.key].id
      }
      override {
        instance_type = each.value
      }
    }
  }
}
`;

describe.skipIf(!(await hasTools("tofu")))("terraform/modules/node-group", () => {
  let scratch, tofu;
  beforeAll(async () => {
    scratch = scratchDirectory();
    const group = { ...WORKERS, tags_at_boot: true };
    tofu = await tofuFor("node-group", scratch.path, {
      "workers.txt": await userDataOf(group),
      "workers.json": await userDataOf(group, { args: ["-o", "json"] }),
      "tests/rendered.tftest.hcl": WITH_RENDERED_GROUP,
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
    const output = await tofu("test");
    expect(output).toContain('"takes_the_output_of_user_data"... pass');
    expect(output).toMatch(/Success! \d\d+ passed, 0 failed/);
  }, 300_000);

  test("lint reads a real plan of it and of plain resources", async () => {
    const at = (name) => join(scratch.path, "module", name);
    writeFileSync(at("plain.tf"), PLAIN_RESOURCES);
    const group = JSON.parse(readFileSync(at("workers.json"), "utf8"));
    const variables = {
      group,
      cluster_name: "prod",
      node_role_arn: "arn:aws:iam::111122223333:role/node",
      subnet_ids: ["subnet-1"],
    };
    writeFileSync(at("terraform.tfvars.json"), JSON.stringify(variables));
    await tofu("plan", "-out=plan");
    const files = { "plan.json": await tofu("show", "-json", "-plan=plan") };

    const { code, stdout } = await runProgram(["lint", "plan.json", "-o", "json"], {
      files,
      config: { node_groups: [WORKERS] },
    });
    const summary = JSON.parse(stdout).groups.map(({ name, os, settings, findings }) => [
      name,
      os,
      settings[0].value,
      findings,
    ]);
    expect(summary).toEqual([
      ["workers", "al2023", "40", []],
      ["large", "al2", "50", []],
      ["small", "al2", "20", []],
    ]);
    expect(code).toBe(0);
  }, 300_000);
});
