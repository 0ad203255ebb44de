/**
 * Lets only a few new connections at a time make their handshake and send their first request. The
 * bytes of the others wait in the kernel. Each would take about 200 KiB of buffers in this process,
 * and malloc does not give that memory back.
 */
import type { Server } from "node:https";
import type { Socket } from "node:net";

const PLACES = 16;
/** A slow client keeps its connection, but loses its place after this long. */
const TURN_MS = 250;

/** `server` must have been created with `pauseOnConnect`. */
export function queueConnections(server: Server): void {
  const handshakes = server.listeners("connection");
  const waiting: Socket[] = [];
  /** The function that ends each turn. A request has another socket object, but the same peer. */
  const turns = new Map<string, () => void>();

  function startTurns(): void {
    while (turns.size < PLACES) {
      const socket = waiting.shift();
      if (!socket) return;
      if (socket.destroyed) continue;
      const peer = peerOf(socket);
      const end = (): void => {
        clearTimeout(timer);
        if (turns.get(peer) === end) turns.delete(peer);
        startTurns();
      };
      const timer = setTimeout(end, TURN_MS);
      turns.set(peer, end);
      socket.once("close", end);
      for (const handshake of handshakes) handshake.call(server, socket);
    }
  }

  server.removeAllListeners("connection").on("connection", (socket: Socket) => {
    waiting.push(socket.on("error", () => socket.destroy()));
    startTurns();
  });
  server.prependListener("request", (incoming) => {
    const end = turns.get(peerOf(incoming.socket));
    if (end) incoming.once("close", end);
  });
}

function peerOf({ remoteAddress, remotePort }: Socket): string {
  return `${remoteAddress} ${remotePort}`;
}
