/** The fixes that `lint` and `verify` both give. */
import type { Os } from "./defaults.ts";

/** The input of terraform-aws-modules/eks that carries user data on each OS. */
export const MODULE_INPUT: Record<Os, string> = {
  al2023: "cloudinit_pre_nodeadm",
  al2: "pre_bootstrap_user_data",
  bottlerocket: "bootstrap_extra_args",
};

/** The line that gives the module the file that `user-data NAME -o json` printed. */
export function moduleAssignment(name: string, os: Os, hasAmi = false): string {
  const input = MODULE_INPUT[os];
  return `${input} = jsondecode(file("${name}.json")).eks_module.${hasAmi ? "inputs_with_ami_id" : "inputs"}.${input}`;
}

/** EKS cannot add a template later: https://docs.aws.amazon.com/eks/latest/userguide/launch-templates.html */
export function attachTemplate(
  os: Os | undefined,
  diskSize: number | undefined,
  isModule: boolean | undefined,
): string {
  const device = os === "bottlerocket" ? "/dev/xvdb" : "/dev/xvda";
  const size = diskSize ?? "SIZE";
  const inModule = `remove use_custom_launch_template = false and create_launch_template = false, and replace any disk_size, which is then ignored, with block_device_mappings = { root = { device_name = "${device}", ebs = { volume_size = ${size} } } }`;
  const plain = `give the group a launch template, and move its disk size (${size} GiB) to that template's block device ${device}`;
  const how = isModule
    ? inModule
    : isModule === false
      ? plain
      : `${plain}. With terraform-aws-modules/eks, ${inModule}`;
  return `Replace the group, since EKS cannot add a launch template later: ${how}.`;
}
