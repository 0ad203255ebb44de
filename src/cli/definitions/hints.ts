import type { Command } from "commander";

export function addHintsCommand(_program: Command): void {}
