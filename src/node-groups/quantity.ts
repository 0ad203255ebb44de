/** Kubernetes quantities, as whole millicores of CPU or whole units (bytes, pods) of the rest. */

export const MI = 2 ** 20;

const QUANTITY = /^\+?(\d{0,20})(?:\.(\d{0,20}))?(?:([KMGTPE])i|([numkMGTPE])|[eE]([-+]?\d\d?))?$/;
const DECIMAL_PREFIXES = "num kMGTPE";
const PERCENTAGE = /^(\d{1,3}(?:\.\d{1,9})?)%$/;

/** Rounds up, as Kubernetes does. Negative and malformed quantities give nothing. */
export function parseQuantity(resource: string, text: string): number | undefined {
  const [, whole = "", fraction = "", binary, decimal, exponent] = QUANTITY.exec(text) ?? [];
  if (whole + fraction === "") return undefined;
  const suffixPower = decimal ? 3 * (DECIMAL_PREFIXES.indexOf(decimal) - 3) : Number(exponent ?? 0);
  const power = suffixPower - fraction.length + (resource === "cpu" ? 3 : 0);
  const digits = BigInt(whole + fraction) << BigInt(binary ? 10 * " KMGTPE".indexOf(binary) : 0);
  const scale = 10n ** BigInt(Math.abs(power));
  return Number(power >= 0 ? digits * scale : (digits + scale - 1n) / scale);
}

/** In the unit that `kubectl describe node` shows for the resource, where that is exact. */
export function formatQuantity(resource: string, amount: number): string {
  if (resource === "cpu") return amount % 1000 === 0 ? String(amount / 1000) : `${amount}m`;
  return resource === "memory" && amount > 0 && amount % 1024 === 0
    ? `${amount / 1024}Ki`
    : String(amount);
}

export function parsePercentage(text: string): number | undefined {
  const percent = Number(PERCENTAGE.exec(text)?.[1]);
  return percent <= 100 ? percent : undefined;
}

/** Why `text` cannot be an amount of `resource`. A kubelet starts with some of these, and starves. */
export function quantityProblem(resource: string, text: string): string | undefined {
  const amount = parseQuantity(resource, text);
  const bad = `bad quantity ${JSON.stringify(text)}`;
  if (resource === "cpu") {
    const plain = amount !== undefined && /[\d.m]$/.test(text);
    return plain ? undefined : `${bad}: expected cores or millicores, such as 1, 0.5 or 500m`;
  }
  if (resource !== "memory" && resource !== "ephemeral-storage") {
    return /^\d{1,15}$/.test(text) ? undefined : `${bad}: expected a whole number`;
  }
  if (amount === undefined) return `${bad}: expected a size such as 500Mi, 1.5Gi or 2G`;
  if (!Number.isSafeInteger(amount)) return `${bad}: no node is that large`;
  if (text.endsWith("m")) return `${bad}: "m" means thousandths of a byte; write Mi or M`;
  return amount > 0 && amount < MI / 16
    ? `${bad}: that is only ${amount} bytes; write Mi or Gi`
    : undefined;
}
