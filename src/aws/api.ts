/** The AWS calls of one region. The SDK's own retries are off, because callers back off instead. */
import type { Tag } from "@aws-sdk/client-ec2";
import type { Meter } from "../base/meter.ts";
import type { NonEmpty, Service, Source } from "../facts/sources/source.ts";
import { clientConfig } from "./clients.ts";
import { AwsFailure } from "./failures.ts";
import { createClient, createCommand, splitAction, type SdkClient } from "./sdk/index.ts";

const MAX_PAGES = 200;
// A partition that does not have this parameter yet hides nothing, so it can be left out there.
const MANAGED_RESOURCES = "IncludeManagedResources";

type Action = Source["action"];
type Page = Record<string, unknown>;

/** Waits until the budget allows one more request. */
export type Turn = () => Promise<void>;

export interface AwsObserver {
  meter?: Meter;
  onResult?(action: string, failure: AwsFailure | undefined): void;
}

export class RegionApi {
  readonly #config: object;
  readonly #observer: AwsObserver;
  readonly #clients = new Map<Service, Promise<SdkClient>>();
  readonly #withoutManagedResources = new Set<Action>();

  constructor(region: string | undefined, observer: AwsObserver) {
    this.#config = { ...clientConfig(region), maxAttempts: 1 };
    this.#observer = observer;
  }

  /** The items of `keys` that exist, by key. */
  async describe<Item extends object>(
    source: Source<Item>,
    keys: NonEmpty<string>,
    turn: Turn,
  ): Promise<Map<string | undefined, Item>> {
    const { action } = source;
    const input: Page = { ...source.request(keys) };
    if (this.#withoutManagedResources.has(action)) delete input[MANAGED_RESOURCES];
    try {
      const pages = await this.#pages(action, input, turn);
      const elements = pages.flatMap((page) => (page[source.list] ?? []) as object[]);
      // The SDK's promises would keep the elements until the next full collection.
      for (const page of pages) delete page[source.list];
      const items = elements.flatMap((element) => source.unwrap?.(element) ?? (element as Item));
      return new Map(items.map((item) => [source.keyOf(item), item]));
    } catch (error) {
      if (!(error instanceof AwsFailure)) throw error;
      if (error.isMissingItem) return new Map();
      if (!(MANAGED_RESOURCES in input) || !rejectsManagedResources(error)) throw error;
      this.#withoutManagedResources.add(action);
      await turn();
      return this.describe(source, keys, turn);
    }
  }

  async createTags(ids: NonEmpty<string>, tags: NonEmpty<Tag>): Promise<void> {
    await this.#call("ec2:CreateTags", { Resources: [...ids], Tags: [...tags] });
  }

  async deleteTags(ids: NonEmpty<string>, tags: NonEmpty<Tag>): Promise<void> {
    const Tags = tags.map(({ Key }) => ({ Key }));
    await this.#call("ec2:DeleteTags", { Resources: [...ids], Tags });
  }

  /** Closes the connections. */
  close(): void {
    for (const client of this.#clients.values()) void client.then((each) => each.destroy());
    this.#clients.clear();
  }

  /** An empty page can still carry a token: https://github.com/aws/aws-sdk-ruby/issues/689 */
  async #pages(action: Action, input: object, turn: Turn): Promise<Page[]> {
    const pages = [await this.#call(action, input)];
    for (let NextToken; (NextToken = pages.at(-1)?.NextToken);) {
      if (pages.length === MAX_PAGES) {
        const cause = new Error(`the answer ran past ${MAX_PAGES} pages`);
        throw new AwsFailure(splitAction(action)[1], cause);
      }
      await turn();
      pages.push(await this.#call(action, { ...input, NextToken }));
    }
    return pages;
  }

  async #call(action: Action, input: object): Promise<Page> {
    const [service, operation] = splitAction(action);
    const report = (failure: AwsFailure | undefined): void => {
      const outcome =
        failure?.kind === "throttled" || failure?.kind === "denied" ? failure.kind : "error";
      this.#observer.meter?.apiCall(service, operation, failure ? outcome : "ok");
      this.#observer.onResult?.(operation, failure);
    };
    try {
      const page = await (await this.#client(service)).send(await createCommand(action, input));
      report(undefined);
      return page;
    } catch (error) {
      const failure = new AwsFailure(operation, error);
      report(failure.isMissingItem ? undefined : failure);
      throw failure;
    }
  }

  #client(service: Service): Promise<SdkClient> {
    const client = this.#clients.get(service) ?? createClient(service, this.#config);
    this.#clients.set(service, client);
    return client;
  }
}

function rejectsManagedResources({ kind, code, message }: AwsFailure): boolean {
  return (
    kind === "rejected" && (code === "UnknownParameter" || message.includes(MANAGED_RESOURCES))
  );
}
