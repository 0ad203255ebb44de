/** Runs an expression within the bound on cost, and tells a missing key from any other failure. */
import {
  celEnv,
  celFunc,
  celType,
  isCelError,
  plan,
  type CelEnv,
  type CelError,
  type CelFunc,
  type CelInput,
  type CelValue,
} from "@bufbuild/cel";
import { messageOf } from "../../base/errors.ts";
import type { Expr } from "./ast.ts";
import { Meter, TOO_MANY_STEPS } from "./cost.ts";
import { overloadsOf } from "./functions/all.ts";
import { Absent, OPTIONAL } from "./functions/optional.ts";
import { DYN, INT, STRING } from "./functions/standard.ts";
import { CALL_FUNCTION, CALL_METHOD, CHARGE_TURN, lower } from "./lower.ts";
import { describeCall } from "./types.ts";

export type Bindings = Record<string, CelInput>;
export type Result =
  { kind: "value"; value: CelValue } | { kind: "absent" | "failed"; message: string };
export type Program = (bindings: Bindings) => Result;

/** The library's message for a variable that has no value. */
export const UNBOUND = "unresolved attribute";
const MAX_OPERANDS = 4;

/** The state of one evaluation. The library drops some errors when it merges them, so we note them. */
class Evaluation {
  readonly meter = new Meter();
  readonly #absences = new Set([UNBOUND]);
  #fault: string | undefined;

  call(name: string, operands: CelValue[], isMethod: boolean): CelValue {
    try {
      this.meter.chargeCall(name, operands);
      const result = callOverload(name, operands, isMethod);
      this.meter.chargeResult(name, result);
      return result;
    } catch (error) {
      if (isCelError(error) && error.cause instanceof Absent) this.#absences.add(error.message);
      else this.#fault ??= messageOf(error);
      throw error;
    }
  }

  conclude(result: CelValue | CelError): Result {
    if (this.meter.isExhausted) return { kind: "failed", message: TOO_MANY_STEPS };
    if (!isCelError(result)) return { kind: "value", value: result };
    const fault = this.#fault ?? messagesOf(result).find((each) => !this.#absences.has(each));
    return fault ? { kind: "failed", message: fault } : { kind: "absent", message: result.message };
  }
}

function messagesOf({ message, cause }: CelError): string[] {
  return [message, ...(Array.isArray(cause) ? cause.flatMap(messagesOf) : [])];
}

function callOverload(name: string, operands: CelValue[], isMethod: boolean): CelValue {
  const [target, args] = isMethod ? [operands[0], operands.slice(1)] : [undefined, operands];
  for (const overload of overloadsOf(name)) {
    const result = overload.call(0, target, args);
    if (isCelError(result)) throw result;
    if (result !== undefined) return result;
  }
  const types = operands.map((operand) => celType(operand).name);
  throw new Error(`there is no ${describeCall(name, types, isMethod)}`);
}

let current = new Evaluation();
let env: CelEnv | undefined;

function dispatchers(): CelFunc[] {
  const arities = Array.from({ length: MAX_OPERANDS + 1 }, (_, count) => Array(count).fill(DYN));
  return [
    celFunc(CHARGE_TURN, [DYN, INT], DYN, (goesOn, steps) => {
      current.meter.spend(Number(steps));
      return goesOn;
    }),
    ...arities.flatMap((operands: (typeof DYN)[]) =>
      [CALL_FUNCTION, CALL_METHOD].map((dispatcher) =>
        celFunc(dispatcher, [STRING, ...operands], DYN, (name, ...values) =>
          current.call(name as string, values, dispatcher === CALL_METHOD),
        ),
      ),
    ),
  ];
}

/** The work of preparing `expr` waits for its first run, which `validate` never needs. */
export function programOf(expr: Expr): Program {
  let run: ReturnType<typeof plan> | undefined;
  return (bindings) => {
    run ??= plan((env ??= celEnv({ funcs: dispatchers() })), lower(expr));
    current = new Evaluation();
    // Each missing key is an Error, and capturing its stack would cost more than the evaluation.
    const limit = Error.stackTraceLimit;
    Error.stackTraceLimit = 0;
    try {
      return current.conclude(run({ optional_type: OPTIONAL, ...bindings }));
    } finally {
      Error.stackTraceLimit = limit;
    }
  };
}
