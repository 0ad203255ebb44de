/** The frames of a watch in protobuf: each is an event, after its length in four bytes. */
import { BinaryWriter, WireType } from "@bufbuild/protobuf/wire";

/** How many of these bytes make up whole frames. */
export function endOfFrames(bytes: Buffer): number {
  let end = 0;
  while (end + 4 <= bytes.length && end + 4 + bytes.readUInt32BE(end) <= bytes.length)
    end += 4 + bytes.readUInt32BE(end);
  return end;
}

/** An ERROR event whose Status has the code 410. */
export function expiryFrame(): Buffer {
  const field = (number: number, bytes: Uint8Array): Uint8Array =>
    new BinaryWriter().tag(number, WireType.LengthDelimited).bytes(bytes).finish();
  const status = new BinaryWriter().tag(6, WireType.Varint).int32(410).finish();
  const object = Buffer.concat([Buffer.from("k8s\0"), field(2, status)]);
  const event = Buffer.concat([field(1, Buffer.from("ERROR")), field(2, field(1, object))]);
  const length = Buffer.alloc(4);
  length.writeUInt32BE(event.length);
  return Buffer.concat([length, event]);
}
