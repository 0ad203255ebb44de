/** Plans in the shape that `terraform show -json` gives for terraform-aws-modules/eks. */

export interface PlannedGroup {
  amiType?: string;
  /** The launch template's user data. `null` is a value that is unknown until the apply. */
  userData?: string | null;
  /** Set for `use_custom_launch_template = false`, with the user data that the module renders anyway. */
  noTemplate?: { rendered?: string };
  group?: object;
  template?: { before?: object; after?: object };
  /** The group's entry in `eks_managed_node_groups`, where the plan shows it. */
  inputs?: object;
}

export function inMime(script: string): string {
  return `Content-Type: multipart/mixed; boundary="//"\nMIME-Version: 1.0\r\n\r\n--//\r\nContent-Type: text/x-shellscript\r\n\r\n${script}\r\n--//--\r\n`;
}

export function eksPlan(
  groups: Record<string, PlannedGroup>,
): { resource_changes: object[] } & Record<string, unknown> {
  const changes: object[] = [];
  const modules: object[] = [];
  for (const [name, planned] of Object.entries(groups)) {
    const {
      amiType = "AL2023_x86_64_STANDARD",
      userData = "",
      noTemplate,
      group,
      template,
    } = planned;
    const module = `module.eks.module.eks_managed_node_group[${JSON.stringify(name)}]`;
    const add = (type: string, change: object): number =>
      changes.push({
        address: `${module}.${type}.this[0]`,
        module_address: module,
        mode: "managed",
        type,
        name: "this",
        index: 0,
        change,
      });
    add("aws_eks_node_group", {
      after: {
        node_group_name_prefix: `${name}-`,
        ami_type: amiType,
        instance_types: ["m6i.2xlarge"],
        launch_template: noTemplate ? [] : [{}],
        ...group,
      },
    });
    if (!noTemplate) {
      add("aws_launch_template", {
        before: template?.before,
        after: {
          image_id: "",
          user_data: userData === null ? undefined : btoa(userData),
          ...template?.after,
        },
        after_unknown: { user_data: userData === null },
      });
    } else if (noTemplate.rendered !== undefined) {
      const address = `${module}.module.user_data`;
      const values = { rendered: btoa(noTemplate.rendered) };
      modules.push({
        address,
        resources: [
          {
            address: `${address}.data.cloudinit_config.this[0]`,
            mode: "data",
            type: "cloudinit_config",
            values,
          },
        ],
      });
    }
  }
  const entries = Object.entries(groups).flatMap(([name, { inputs }]) =>
    inputs ? [[name, inputs]] : [],
  );
  const eks = {
    expressions: { eks_managed_node_groups: { constant_value: Object.fromEntries(entries) } },
    module: {
      module_calls: { eks_managed_node_group: { source: "./modules/eks-managed-node-group" } },
    },
  };
  return {
    format_version: "1.2",
    resource_changes: changes,
    prior_state: { values: { root_module: { child_modules: modules } } },
    configuration: { root_module: { module_calls: { eks } } },
  };
}
