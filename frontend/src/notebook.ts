// Reach outside the explorer, into the notebook round it.

/** Add a cell below the one that holds `from`, as a reader would: press "+", and paste. False in other hosts. */
export async function insertCell(from: HTMLElement, source: string): Promise<boolean> {
  const cell = from.closest(".jp-Notebook .jp-Cell.jp-mod-active");
  const plus = '[data-command="notebook:insert-cell-below"]';
  const button = (cell?.querySelector(plus) ??
    from.closest(".jp-NotebookPanel")?.querySelector(plus)) as HTMLElement | null;
  if (!cell || !button) return false;
  const before = cell.nextElementSibling;
  button.click();
  for (let tries = 0; tries < 300; tries++) {
    await new Promise((resolve) => setTimeout(resolve, 30));
    // The text must go into the new cell and no other.
    const next = cell.nextElementSibling;
    const editor = next !== before && next?.matches(".jp-mod-active") && next.querySelector(".cm-content");
    if (!editor) continue;
    const paste = new ClipboardEvent("paste", {
      clipboardData: new DataTransfer(),
      bubbles: true,
      cancelable: true,
    });
    paste.clipboardData?.setData("text/plain", source);
    editor.dispatchEvent(paste);
    return editor.textContent !== "";
  }
  return false;
}

/** Empty the static view that stands in for the explorer, and gives a function that puts it back. */
export function hideStandIn(element: HTMLElement, key: string): (() => void) | undefined {
  const standIn = (element.closest(".jp-OutputArea") ?? element.ownerDocument).querySelector(
    `.ptc-stand-in-${key}`,
  );
  if (!standIn?.hasChildNodes()) return undefined;
  const children = [...standIn.childNodes];
  standIn.replaceChildren();
  return () => standIn.replaceChildren(...children);
}

/** A page that was reloaded takes no new outputs from the kernel, so the explorer removes this one itself. */
export function removePausedError(element: HTMLElement): void {
  const next = element.closest(".jp-OutputArea-child")?.nextElementSibling;
  if (next?.textContent?.includes("RunError: The run is paused")) next.replaceChildren();
}

/**
 * JupyterLab takes a key on any focused button or list for a command of its own: an arrow leaves the cell,
 * and `d d` deletes it. Of its shortcuts, only the one that saves the notebook is passed on.
 */
export function keepKeyFromNotebook(event: KeyboardEvent): void {
  const command = event.ctrlKey || event.metaKey;
  if (!command && event.key !== "Escape") event.stopPropagation();
  if (!command || event.key !== "s") return;
  // JupyterLab ignores a shortcut that comes from inside the explorer, so this one is sent again from outside.
  event.stopPropagation();
  const outside = (event.currentTarget as HTMLElement).parentElement;
  if (outside?.dispatchEvent(new KeyboardEvent("keydown", event)) === false) event.preventDefault();
}

type Slot = (sender: unknown, status?: string) => void;
type Signal = { connect(slot: Slot): void; disconnect(slot: Slot): void };

export interface WidgetManager {
  kernel?: { statusChanged: Signal; disposed: Signal } | null;
  get_model(id: string): Promise<{
    _handle_comm_msg(message: object): Promise<void>;
    comm: { on_msg(handler: unknown): void; send(data: object, callbacks: object): void };
  }>;
}

/**
 * anywidget drops every message to a widget that took over two seconds to load, as it can on a busy page.
 * Find out with an empty message. If so, pass messages straight to the base class, and catch up.
 */
export async function surviveSlowStart(manager: WidgetManager | undefined, key: string): Promise<void> {
  const model = await manager?.get_model(key);
  await model?._handle_comm_msg({ content: { data: {} } }).catch(() => {
    model.comm.on_msg(Object.getPrototypeOf(Object.getPrototypeOf(model))._handle_comm_msg.bind(model));
    model.comm.send({ method: "request_state" }, {});
  });
}

/** Call `gone` if the kernel restarts, dies or is shut down, and gives a function that stops watching. */
export function onKernelGone(manager: WidgetManager | undefined, gone: () => void): () => void {
  const signals = [manager?.kernel?.statusChanged, manager?.kernel?.disposed];
  const slot: Slot = (_, status = "dead") => /restarting|dead/.test(status) && gone();
  for (const signal of signals) signal?.connect(slot);
  return () => {
    for (const signal of signals) signal?.disconnect(slot);
  };
}
