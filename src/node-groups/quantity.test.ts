import { expect, test } from "vitest";
import { formatQuantity, parseQuantity, quantityProblem } from "./quantity.ts";

test.each([
  ["memory", "1.5Gi", 1610612736],
  ["memory", "32312788Ki", 33088294912],
  ["memory", "2G", 2e9],
  ["memory", "1e3", 1000],
  ["memory", "1E", 1e18],
  ["memory", ".5k", 500],
  ["memory", "1500m", 2],
  ["cpu", "0.07", 70],
  ["cpu", "7910m", 7910],
  ["cpu", "100u", 1],
])("%s %s is %d", (resource, text, amount) => {
  expect(parseQuantity(resource, text)).toBe(amount);
});

test.each(["", ".", "Mi", "-1", "1GB", "1K", "1 Gi", "1gi", "1,5Gi", "1e999"])(
  "%j is no quantity",
  (text) => {
    expect(parseQuantity("memory", text)).toBeUndefined();
  },
);

test.each([
  ["memory", "500m", /thousandths of a byte/],
  ["memory", "1024", /only 1024 bytes/],
  ["memory", "9Ei", /no node is that large/],
  ["cpu", "500Mi", /cores or millicores/],
  ["pid", "1.5", /whole number/],
])("%s %s is valid to Kubernetes but surely a mistake", (resource, text, problem) => {
  expect(quantityProblem(resource, text)).toMatch(problem);
});

test("formats amounts as kubectl shows them", () => {
  expect([8000, 6500].map((amount) => formatQuantity("cpu", amount))).toEqual(["8", "6500m"]);
  expect([2048, 2049, 0].map((amount) => formatQuantity("memory", amount))).toEqual([
    "2Ki",
    "2049",
    "0",
  ]);
});
