/** The library's own functions, and the types that overloads are declared with. */
import {
  celEnv,
  CelScalar,
  isCelError,
  listType,
  mapType,
  objectType,
  type CelValue,
} from "@bufbuild/cel";
import { strings } from "@bufbuild/cel/ext";
import { DurationSchema, TimestampSchema } from "@bufbuild/protobuf/wkt";

export const { BOOL, DOUBLE, DYN, INT, STRING, UINT } = CelScalar;
export const LIST = listType(DYN);
export const MAP = mapType(DYN, DYN);
export const DURATION = objectType(DurationSchema);
export const TIMESTAMP = objectType(TimestampSchema);

export const STANDARD = celEnv({ funcs: strings }).funcs;

/** Calls the library's function, for an override that differs from it only in part. */
export function standard<Result = CelValue>(name: string, ...args: CelValue[]): Result {
  const result = STANDARD.find(name)?.call(0, undefined, args);
  if (isCelError(result)) throw result;
  return result as Result;
}
