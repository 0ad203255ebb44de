import { decodeText } from "../../base/read-text.ts";
import { isGzip, withoutBase64 } from "../../node-groups/boot/user-data.ts";

/**
 * The user data that a file holds. A byte order mark is taken to be the editor's, and base64 to be
 * the EC2 API's, so neither is part of it.
 */
export function userDataIn(path: string, bytes: Buffer): Buffer {
  return isGzip(bytes) ? bytes : withoutBase64(Buffer.from(decodeText(path, bytes)));
}
