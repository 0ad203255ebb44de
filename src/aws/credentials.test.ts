import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeEach, expect, it, onTestFinished, vi } from "vitest";
import { awsEnvironment, AwsSimulator, freePort, launchInstance } from "../../sandbox/index.ts";
import { listen, LOOPBACK, shutDown } from "../../sandbox/loopback.ts";
import { instance } from "../facts/sources/instance.ts";
import { subnet } from "../facts/sources/subnet.ts";
import { describeCredentials } from "./credentials.ts";
import { Aws } from "./lookups.ts";

const ROLE = "arn:aws:iam::111122223333:role/labeler";
const SECRETS = { AccessKeyId: "sandbox", SecretAccessKey: "sandbox" };
const Expiration = "2999-01-01T00:00:00Z";

const simulator = await AwsSimulator.start();
const { InstanceId, SubnetId } = launchInstance(simulator);
const home = mkdtempSync(join(tmpdir(), "credentials-"));
let files = 0;
function file(content, name = "file") {
  const path = join(home, `${name}-${files++}`);
  writeFileSync(path, content);
  return path;
}

/** Stands in for the Pod Identity agent or for STS. */
let answer, requests;
const server = createServer((request, response) => {
  requests += 1;
  request.resume();
  answer(response);
});
const url = `http://${LOOPBACK}:${await listen(server)}`;

const setEnv = (env) =>
  Object.entries(env).forEach(([name, value]) => vi.stubEnv(name, value as string));
beforeEach(() => {
  requests = 0;
  vi.unstubAllEnvs();
  for (const name of Object.keys(process.env))
    if (name.startsWith("AWS_")) vi.stubEnv(name, undefined);
  setEnv({
    ...awsEnvironment(simulator.endpoint),
    AWS_ACCESS_KEY_ID: undefined,
    AWS_CONFIG_FILE: file(""),
    AWS_SHARED_CREDENTIALS_FILE: file(""),
  });
});
afterAll(async () => {
  await Promise.all([simulator.stop(), shutDown(server)]);
  rmSync(home, { recursive: true });
});

const subject = { id: InstanceId, zone: "us-east-1a", region: "us-east-1", urgent: false };
const lookUp = (aws = new Aws()) =>
  aws.get(instance, InstanceId, subject, Object).catch((error) => error);
const podIdentity = (uri = url) =>
  setEnv({
    AWS_CONTAINER_CREDENTIALS_FULL_URI: `${uri}/v1/credentials`,
    AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE: file("token", "pods.eks.amazonaws.com"),
  });
const irsa = () =>
  setEnv({
    AWS_ROLE_ARN: ROLE,
    AWS_WEB_IDENTITY_TOKEN_FILE: file("token"),
    AWS_ENDPOINT_URL_STS: url,
  });
const failure = (pattern, isTransient) => ({
  kind: "no-credentials",
  isTransient,
  message: expect.stringMatching(pattern),
});

it("waits for a Pod Identity agent that is slower than the SDK allows, and asks it once", async () => {
  podIdentity();
  const body = JSON.stringify({ ...SECRETS, Token: "t", Expiration });
  answer = (response) => setTimeout(() => response.end(body), 1_500);
  const aws = new Aws();
  expect(await lookUp(aws)).toMatchObject({ InstanceId });
  expect(await aws.get(subnet, SubnetId, subject, Object)).toMatchObject({ SubnetId });
  expect(requests).toBe(1);
});

it("names an agent that is absent", async () => {
  podIdentity(`http://${LOOPBACK}:${await freePort()}`);
  expect(await lookUp()).toMatchObject(failure(/Pod Identity agent: .*ECONNREFUSED/, true));
});

it("passes on an agent's refusal, and recovers when it ends", async () => {
  podIdentity();
  answer = (response) => response.writeHead(403).end('{"Message":"no association"}');
  const aws = new Aws();
  expect(await lookUp(aws)).toMatchObject(
    failure(/Pod Identity agent: .*403.*no association/, false),
  );
  answer = (response) => response.end(JSON.stringify({ ...SECRETS, Token: "t", Expiration }));
  expect(await lookUp(aws)).toMatchObject({ InstanceId });
});

it("assumes a role through IRSA", async () => {
  irsa();
  const fields = Object.entries({ ...SECRETS, SessionToken: "t", Expiration })
    .map(([name, value]) => `<${name}>${value}</${name}>`)
    .join("");
  const action = "AssumeRoleWithWebIdentity";
  answer = (response) =>
    response.end(
      `<${action}Response><${action}Result><Credentials>${fields}</Credentials></${action}Result></${action}Response>`,
    );
  expect(await lookUp()).toMatchObject({ InstanceId });
});

it("does not take STS's refusal for a denied EC2 action", async () => {
  irsa();
  const error = "<Error><Code>AccessDenied</Code><Message>Not authorized</Message></Error>";
  answer = (response) => response.writeHead(403).end(`<ErrorResponse>${error}</ErrorResponse>`);
  expect(await lookUp()).toMatchObject(
    failure(/IRSA.*role\/labeler.*AccessDenied: Not auth/, false),
  );
});

it("blames STS when it does not answer", async () => {
  irsa();
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  onTestFinished(() => void vi.useRealTimers());
  answer = () => vi.advanceTimersByTimeAsync(15_000);
  expect(await lookUp()).toMatchObject(failure(/IRSA.*through STS.*Timeout/, true));
  expect(requests).toBe(1);
});

it("passes on the failure of a profile's process", async () => {
  const process = "credential_process = sh -c 'echo the vault is locked >&2; exit 1'";
  setEnv({ AWS_PROFILE: "ops", AWS_CONFIG_FILE: file(`[profile ops]\n${process}\n`) });
  expect(await lookUp()).toMatchObject(failure(/the profile ops: .*vault is locked/s, false));
});

it.each([
  [{}, /instance metadata.*set up EKS Pod Identity or IRSA/],
  [{ AWS_PROFILE: "typo" }, /the profile typo does not exist/],
])("says what to do with no source and %j", async (env, message) => {
  setEnv(env);
  expect(await lookUp()).toMatchObject(failure(message, false));
});

it("names the source that the SDK's chain reaches first", async () => {
  const steps: [() => void, string][] = [
    [
      () => setEnv({ AWS_CONFIG_FILE: file("[default]\nregion = us-east-1\n") }),
      "instance metadata",
    ],
    [podIdentity, "Pod Identity"],
    [irsa, "IRSA"],
    [() => setEnv({ AWS_CONFIG_FILE: file("[default]\nsso_session = a\n") }), "profile default"],
    [() => setEnv({ AWS_ACCESS_KEY_ID: "sandbox" }), "the environment"],
  ];
  for (const [setUp, name] of steps) {
    setUp();
    expect(await describeCredentials()).toContain(name);
  }
});
