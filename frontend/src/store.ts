import type { Call, Run } from "./model";
import type { Ask } from "./requests";

export interface Row extends Call {
  /** The position of the call's step in the run. */
  step: number;
}

/** The store holds what every view of one run shares. */
export class Store {
  rows: Row[] = [];
  /** A decision is here from the click until the kernel has acted on it. */
  readonly sent = new Map<string, boolean>();
  connected = true;
  private readonly byNumber: Row[] = [];
  private readonly listeners = new Set<() => void>();

  constructor(
    public run: Run,
    readonly ask: Ask,
  ) {
    this.update(run);
  }

  /** A live frame holds only the calls that changed, so rows are merged. */
  update(run: Run): void {
    this.run = run;
    run.steps.forEach(({ calls }, step) => {
      for (const call of calls) this.byNumber[call.number] = Object.assign(call, { step });
    });
    this.rows = this.byNumber.filter(Boolean);
    this.changed();
  }

  row(number: number): Row | undefined {
    return this.byNumber[number];
  }

  disconnect(): void {
    this.connected = false;
    this.changed();
  }

  /** Lock the calls at once, since a busy kernel may not answer for a long time. */
  async decide(ids: string[], approved: boolean): Promise<void> {
    const open = ids.filter((id) => !this.sent.has(id));
    if (!open.length) return;
    for (const id of open) this.sent.set(id, approved);
    this.changed();
    try {
      await this.ask("decide", { decisions: Object.fromEntries(open.map((id) => [id, approved])) });
    } finally {
      for (const id of open) this.sent.delete(id);
      this.changed();
    }
  }

  subscribe(listener: () => void): () => void {
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  }

  private changed(): void {
    for (const listener of this.listeners) listener();
  }
}
