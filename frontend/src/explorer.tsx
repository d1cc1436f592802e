// The entry point of the widget, and of the one-file page.
import { render } from "preact";
import type { EditorModule } from "./editor";
import {
  hideStandIn,
  onKernelGone,
  removePausedError,
  surviveSlowStart,
  type WidgetManager,
} from "./notebook";
import type { Ask } from "./requests";
import { Store } from "./store";
import { View } from "./view";

interface Reply {
  id: string;
  json?: string;
  error?: string;
  /** A long text comes in a buffer, in place of `json`. */
  text?: string;
}

/** The parts of anywidget's model that the explorer uses. */
interface WidgetModel {
  get(name: "view" | "editor" | "key"): string;
  widget_manager?: WidgetManager;
  on(event: "change:view" | "msg:custom", listener: (reply: Reply, buffers?: DataView[]) => void): void;
  send(content: object): void;
}

function storeOf(model: WidgetModel): Store {
  const waiting = new Map<string, (reply: Reply) => void>();
  const ask: Ask = (kind, given) =>
    new Promise((resolve, reject) => {
      if (!store.connected) return reject(new Error("The kernel that had this is gone."));
      // Every page that shows the notebook hears every reply.
      const id = Math.random().toString(36);
      waiting.set(id, ({ json, text, error }) =>
        error ? reject(new Error(error)) : resolve(text ?? JSON.parse(json ?? "null")),
      );
      model.send({ id, kind, given });
    });
  const store = new Store(JSON.parse(model.get("view")), ask);
  model.on("change:view", () => store.update(JSON.parse(model.get("view"))));
  model.on("msg:custom", (reply, buffers) => {
    waiting.get(reply.id)?.({ ...reply, text: buffers?.[0] && new TextDecoder().decode(buffers[0]) });
    waiting.delete(reply.id);
  });
  return store;
}

/** The editor is ten times the size of the rest, so only a view that edits is sent it. */
async function loadEditor(source: string): Promise<EditorModule> {
  const url = URL.createObjectURL(new Blob([source], { type: "text/javascript" }));
  return import(url).finally(() => URL.revokeObjectURL(url));
}

/** A live view is displayed before its run begins, and has no model until the first frame. */
function firstFrame(model: WidgetModel): Promise<void> {
  return new Promise((resolve) => {
    if (model.get("view") !== "null") resolve();
    model.on("change:view", () => resolve());
  });
}

function mount(model: WidgetModel, el: HTMLElement, store: Store): () => void {
  const source = model.get("editor");
  render(<View store={store} editor={source ? loadEditor(source) : undefined} />, el);
  let showStandIn: (() => void) | undefined;
  const tidy = () => {
    showStandIn = hideStandIn(el, model.get("key")) ?? showStandIn;
    // The kernel draws the stand-in again whenever a paused run goes on.
    const area = el.closest(".jp-OutputArea");
    if (area) outputs.observe(area, { childList: true, subtree: true });
    if (store.run.deciding && store.run.status !== "paused" && !store.run.live) removePausedError(el);
  };
  const outputs = new MutationObserver(tidy);
  // The element may not be in the page yet. It has a size once it is.
  const sizes = new ResizeObserver(tidy);
  sizes.observe(el);
  const stopListening = onKernelGone(model.widget_manager, () => store.disconnect());
  const unsubscribe = store.subscribe(tidy);
  return () => {
    outputs.disconnect();
    sizes.disconnect();
    stopListening();
    unsubscribe();
    showStandIn?.();
    render(null, el);
  };
}

export default function widget() {
  let store: Promise<Store>;
  return {
    initialize({ model }: { model: WidgetModel }) {
      surviveSlowStart(model.widget_manager, model.get("key")).catch(console.debug);
      store = firstFrame(model).then(() => storeOf(model));
    },
    render({ model, el }: { model: WidgetModel; el: HTMLElement }) {
      const mounted = store.then((ready) => mount(model, el, ready));
      return () => void mounted.then((unmount) => unmount());
    },
  };
}

const page = document.querySelector("body > script#ptc-page");
if (page) {
  // The page holds the answer to each request that a view which cannot edit may make.
  const { run, answers } = JSON.parse(page.textContent ?? "");
  const ask: Ask = async (kind, given) => {
    const { number, program, name } = given as Record<string, unknown>;
    return JSON.parse(
      answers[kind === "fates" ? `fates ${number}` : `variable ${program} ${name}`] ?? "null",
    );
  };
  render(<View store={new Store(run, ask)} />, document.querySelector("main") as HTMLElement);
}
