/** Reads what the AWS CLI prints of launch templates. */
import { dig } from "../kubelet/settings.ts";
import { listIn, textIn, type Target } from "./target.ts";

/** One target for each version, or nothing if `json` is not such output. */
export function launchTemplateTargets(json: unknown, file: string): Target[] | undefined {
  const listed = dig(json, "LaunchTemplateVersions") ?? dig(json, "LaunchTemplateVersion") ?? json;
  // `--query` leaves a bare list, one version, or a version's data.
  const versions = listIn([listed].flat()).map((version) =>
    dig(version, "UserData") === undefined ? version : { LaunchTemplateData: version },
  );
  if (!versions.every((version) => dig(version, "LaunchTemplateData") !== undefined))
    return undefined;
  return versions.map((version): Target => {
    const data = (key: string): string | undefined =>
      textIn(dig(version, "LaunchTemplateData", key));
    const number = dig(version, "VersionNumber");
    return {
      name: textIn(dig(version, "LaunchTemplateName")) ?? file,
      address: typeof number === "number" ? `${file}, version ${number}` : file,
      // Only a managed group can launch from a template that names no AMI.
      kind: data("ImageId") ? "self_managed" : "managed",
      instanceTypes: [data("InstanceType") ?? []].flat(),
      userData: Buffer.from(data("UserData") ?? "", "base64"),
    };
  });
}
