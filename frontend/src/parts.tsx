// Small parts that match those of templates/macros.html. A `tone` is a name in palette.py.
import { type ComponentChildren, h } from "preact";
import { useEffect, useState } from "preact/hooks";
import { type Element, STATUSES } from "./model";
import { messageOf } from "./wording";

const CHUNK = 20_000;

export function Status({ name }: { name: string }) {
  const [sign, tone] = STATUSES[name] ?? ["✕", "red"];
  return <span class={`ptc-pill ptc-${tone}`}>{`${sign} ${name}`}</span>;
}

export function Heading(props: { title: string; aside?: string; children?: ComponentChildren }) {
  return (
    <div class="ptc-heading">
      <span class="ptc-title">{props.title}</span>
      {props.children}
      <span class="ptc-aside">{props.aside}</span>
    </div>
  );
}

export function Notice(props: { tone: string; title?: string; sign?: string; children?: ComponentChildren }) {
  return (
    <div class={`ptc-notice ptc-${props.tone}`}>
      {props.title && (
        <b class="ptc-ink">{`${props.sign ?? (props.tone === "red" ? "✕" : "⚠")} ${props.title} `}</b>
      )}
      {props.children}
    </div>
  );
}

export function Meter(props: { label: string; share: number; figure: string; tone: string }) {
  return (
    <div class={`ptc-meter ptc-${props.tone}`}>
      <span>{props.label}</span>
      <span>{props.share > 0 && <i style={{ width: `${100 * props.share}%` }} />}</span>
      <b>{props.figure}</b>
    </div>
  );
}

/** Show plain text in which only `backticks` mean something. */
export function Sentence({ text }: { text: string }) {
  const parts = text.split("`");
  return (
    <>{parts.length % 2 ? parts.map((part, n) => (n % 2 ? <code key={n}>{part}</code> : part)) : text}</>
  );
}

export function markdown(node: string | Element): ComponentChildren {
  if (typeof node === "string") return node;
  const away = node.tag === "a" ? { target: "_blank", rel: "noopener noreferrer" } : {};
  return h(node.tag, { ...node.attributes, ...away }, ...node.children.map(markdown));
}

/** A long text is cut into pieces, of which the browser lays out only those in sight. */
export function LongText({ text }: { text: string }) {
  if (text.length <= CHUNK) return <>{text}</>;
  const pieces = [];
  for (let from = 0; from < text.length; ) {
    let to = from + CHUNK;
    to += text.slice(to, to + 500).search(/[\n ]/) + 1;
    if (/[\udc00-\udfff]/.test(text[to] ?? "")) to += 1;
    pieces.push(
      <span class="ptc-piece" key={from}>
        {text.slice(from, to)}
      </span>,
    );
    from = to;
  }
  return <>{pieces}</>;
}

/** A box that scrolls takes the focus, so that the keyboard can scroll it. */
export function Block(props: { text: string; class?: string }) {
  const scrolls = props.text.length > 200 || props.text.includes("\n");
  return (
    <div class={`ptc-block ${props.class ?? ""}`} tabIndex={scrolls ? 0 : undefined}>
      <LongText text={props.text} />
    </div>
  );
}

export function CopyButton(props: { text: () => string; label: string }) {
  const [copied, setCopied] = useState(false);
  const copy = () => {
    // navigator.clipboard is missing from a Jupyter server that is reached over plain HTTP.
    const write = (event: ClipboardEvent) => {
      event.clipboardData?.setData("text/plain", props.text());
      event.preventDefault();
      event.stopPropagation();
    };
    document.addEventListener("copy", write, true);
    setCopied(document.execCommand("copy"));
    document.removeEventListener("copy", write, true);
    setTimeout(setCopied, 1500, false);
  };
  return (
    <button type="button" title={props.label} onClick={copy}>
      {copied ? "Copied" : "Copy"}
    </button>
  );
}

/** Return the answer to a request, which is made again whenever `key` changes. */
export function useAnswer<T>(request: () => Promise<T> | null, key: string): { value?: T; problem?: string } {
  const [state, setState] = useState<{ key?: string; value?: T; problem?: string }>({});
  useEffect(() => {
    let wanted = true;
    request()?.then(
      (value) => wanted && setState({ key, value }),
      (error) => wanted && setState({ key, problem: messageOf(error) }),
    );
    return () => {
      wanted = false;
    };
  }, [key]);
  return state.key === key ? state : {};
}

/** A counter would not do, since one page may hold many copies of this module. */
export function useUniqueId(): string {
  return useState(() => `ptc-${Math.random().toString(36).slice(2)}`)[0];
}
