import { stringify } from "yaml";

/** nodeadm and kubectl read YAML 1.1, in which a bare `yes` or `1e3` is not a string. */
export function formatYaml(document: object): string {
  return stringify(document, { version: "1.1", lineWidth: 0, aliasDuplicateObjects: false });
}
