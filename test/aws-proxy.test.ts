import { createServer } from "node:http";
import { connect } from "node:net";
import { createServer as createTlsServer } from "node:tls";
import { afterAll, describe, expect, it } from "vitest";
import { listen, LOOPBACK, shutDown } from "../sandbox/loopback.ts";
import { CAPACITY_TYPE, controllerSandbox } from "./support/controller.ts";

const { sandbox, cluster, aws, fleet, labels } = await controllerSandbox();

function splice(socket, port) {
  const onward = connect(port, LOOPBACK);
  for (const end of [socket, onward]) end.on("error", () => end.destroy());
  socket.pipe(onward).pipe(socket);
}

const secureAws = createTlsServer(cluster.certificate, (socket) =>
  splice(socket, Number(new URL(aws.endpoint).port)),
);
const awsPort = await listen(secureAws);
const tunnels: string[] = [];
const forwarder = createServer().on("connect", ({ url }, socket) => {
  tunnels.push(url);
  socket.write("HTTP/1.1 200 OK\r\n\r\n");
  splice(socket, awsPort);
});
const HTTPS_PROXY = `http://${LOOPBACK}:${await listen(forwarder)}`;
afterAll(async () => {
  secureAws.close();
  await shutDown(forwarder);
});

describe("HTTPS_PROXY", () => {
  it.each([
    ["carries the calls to AWS, and none to the API server", "", [`${LOOPBACK}:${awsPort}`]],
    ["gives way to NO_PROXY", `.internal,${LOOPBACK}`, []],
  ])("%s", async (_, NO_PROXY, expected) => {
    tunnels.length = 0;
    const machine = await fleet.join();
    const NODE_EXTRA_CA_CERTS = cluster.writeFile("aws-ca.crt", cluster.certificate.cert);
    const { code, stderr } = await sandbox.run(["run", "--once"], {
      awsEndpoint: `https://${LOOPBACK}:${awsPort}`,
      env: { HTTPS_PROXY, NO_PROXY, NODE_EXTRA_CA_CERTS },
    });
    expect(code, stderr).toBe(0);
    expect(await labels(machine)).toHaveProperty([CAPACITY_TYPE], "ON_DEMAND");
    expect(tunnels).toEqual(expected);
  });
});
