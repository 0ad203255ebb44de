import { credentialProvider } from "./credentials.ts";

export interface ClientConfig {
  region?: string;
  credentials: ReturnType<typeof credentialProvider>;
  requestHandler: {
    connectionTimeout: number;
    requestTimeout: number;
    socketTimeout: number;
    throwOnRequestTimeout: true;
    httpsAgent: { keepAlive: true; proxyEnv: NodeJS.ProcessEnv };
  };
}

/** Settings for any SDK client. Left alone, the SDK waits for ever on a call that hangs. */
export function clientConfig(region: string | undefined): ClientConfig {
  return {
    region,
    // Regions do not share a provider, because STS is called in the region of the client that asks.
    credentials: credentialProvider(),
    requestHandler: {
      connectionTimeout: 3_000,
      requestTimeout: 10_000,
      socketTimeout: 15_000,
      throwOnRequestTimeout: true,
      // Node.js takes HTTPS_PROXY and NO_PROXY from here.
      httpsAgent: { keepAlive: true, proxyEnv: process.env },
    },
  };
}
