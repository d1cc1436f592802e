import type { ComponentChildren } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import {
  contentOf,
  describeFate,
  isHolder,
  MOST_MATCHES,
  offsetsOf,
  preview,
  search,
  type TreeNode,
  visibleNodes,
} from "./nodes";
import { CopyButton, LongText, useUniqueId } from "./parts";
import type { Json } from "./requests";
import { count, figure } from "./wording";

interface TreeProps {
  label: string;
  json: string;
  fates?: Json;
  /** Further buttons for the toolbar. */
  children?: ComponentChildren;
}

/** The tree shows a JSON value of any size, with search and copy. */
export function Tree({ label, json, fates = null, children }: TreeProps) {
  const root = useMemo<Json>(() => JSON.parse(json), [json]);
  const [toggled, setToggled] = useState(new Map<string, boolean>());
  const [query, setQuery] = useState("");
  const [position, setPosition] = useState(0);
  const [chosen, setChosen] = useState<string>();
  const matches = useMemo(() => search(root, query), [root, query]);
  const match = matches[position];
  const target = match?.id;
  const nodes = useMemo(
    () => visibleNodes(root, fates, toggled, target ?? "-"),
    [root, fates, toggled, target],
  );
  const current = nodes.find((node) => node.id === (chosen ?? target)) ?? (nodes[0] as TreeNode);
  const box = useRef<HTMLDivElement>(null);
  const id = useUniqueId();

  useLayoutEffect(() => {
    const row = box.current?.querySelector("[aria-selected=true]");
    const mark =
      chosen === undefined ? [...(row?.querySelectorAll("mark") ?? [])].at(match?.at === -1 ? 0 : -1) : null;
    let [frames, pending] = [0, 0];
    // scrollIntoView would scroll the notebook too. A long text has its true height only once it is in sight.
    const scroll = () => {
      const top = (mark ?? row)?.getBoundingClientRect().top ?? 0;
      const frame = box.current?.getBoundingClientRect();
      if (frame && (top < frame.top || top > frame.bottom - 20)) {
        box.current?.scrollBy(0, top - frame.top - frame.height / 3);
      }
      if (mark && ++frames < 6) pending = requestAnimationFrame(scroll);
    };
    scroll();
    return () => cancelAnimationFrame(pending);
  }, [current.id, query, position]);

  const goToMatch = (next: number) => {
    setPosition(next);
    setChosen(undefined);
    setToggled(new Map([...toggled].filter(([, open]) => open)));
  };
  const toggle = (node: TreeNode) => {
    setChosen(node.id);
    if (node.open !== undefined) setToggled(new Map(toggled).set(node.id, !node.open));
  };
  const onKeyDown = (event: KeyboardEvent) => {
    const at = nodes.indexOf(current);
    const choose = (node?: TreeNode) => node && setChosen(node.id);
    const parent = () => nodes.findLast((node, n) => n < at && node.depth < current.depth);
    const actions: Record<string, () => void> = {
      ArrowDown: () => choose(nodes[at + 1]),
      ArrowUp: () => choose(nodes[at - 1]),
      Home: () => choose(nodes[0]),
      End: () => choose(nodes.at(-1)),
      ArrowRight: () => (current.open === false ? toggle(current) : current.open && choose(nodes[at + 1])),
      ArrowLeft: () => (current.open ? toggle(current) : choose(parent())),
      Enter: () => toggle(current),
    };
    if (!actions[event.key] || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    actions[event.key]?.();
  };
  const copied = () => {
    const value = contentOf(current);
    return typeof value === "string" ? value : current.id ? JSON.stringify(value) : json;
  };
  const total = `${figure(matches.length)}${matches.length >= MOST_MATCHES ? "+" : ""}`;

  return (
    <>
      <div class="ptc-toolbar">
        <input
          type="search"
          aria-label={`Search ${label}`}
          placeholder="Search keys and values"
          value={query}
          onInput={(event) => {
            setQuery(event.currentTarget.value);
            goToMatch(0);
          }}
          onKeyDown={(event) => {
            if (event.key !== "Enter" || !matches.length) return;
            goToMatch((position + matches.length + (event.shiftKey ? -1 : 1)) % matches.length);
          }}
        />
        <span class="ptc-muted" role="status">
          {query && (matches.length ? `${position + 1} of ${total}` : "no match")}
        </span>
        <CopyButton text={copied} label="Copy the selected value" />
        {children}
      </div>
      <div
        class="ptc-tree"
        role="tree"
        aria-label={label}
        aria-activedescendant={id + current.id}
        tabIndex={0}
        ref={box}
        onKeyDown={onKeyDown}
      >
        {nodes.map((node) => (
          // biome-ignore lint/a11y: the tree keeps the focus, and takes the keys for its rows.
          <div
            key={node.id}
            id={id + node.id}
            role="treeitem"
            aria-level={node.depth + 1}
            aria-expanded={node.open}
            aria-selected={node === current}
            style={{ paddingLeft: `${4 + 14 * node.depth}px` }}
            onClick={() => getSelection()?.isCollapsed !== false && toggle(node)}
          >
            <NodeText node={node} query={query} at={node.id === target ? match?.at : undefined} />
          </div>
        ))}
      </div>
    </>
  );
}

/** `at` is the offset of the current match, if it is in this node. */
function NodeText({ node, query, at }: { node: TreeNode; query: string; at?: number }) {
  const { value, open, range } = node;
  const fate = describeFate(node.fate);
  const isText = typeof value === "string";
  const tone = isHolder(value) ? "ptc-muted" : `ptc-ink ptc-${isText ? "green" : "amber"}`;
  const closed = range ? "" : preview(value, open);
  return (
    <>
      <span class="ptc-arrow" aria-hidden="true">
        {open === undefined ? "" : open ? "▾" : "▸"}
      </span>
      <span class={open === false ? "ptc-node ptc-one-line" : "ptc-node"}>
        <Marked text={node.label} query={range ? "" : query} />
        {node.label && !range && ": "}
        {isText && open && <span class="ptc-muted">{count(value.length, "character")}</span>}
        <span class={isText && open ? "ptc-long" : tone}>
          <Marked
            text={isText && open ? value : closed}
            query={isHolder(value) ? "" : query}
            from={at === undefined || at < 0 ? 0 : at}
          />
        </span>
      </span>
      {fate && <span class={`ptc-fate ptc-${fate[1]}`}>{fate[0]}</span>}
    </>
  );
}

/** Mark the first place, at or after `from`, at which `text` holds `query`. */
function Marked({ text, query, from = 0 }: { text: string; query: string; from?: number }) {
  const [offset] = query ? offsetsOf(text.slice(from), query, 1) : [];
  if (offset === undefined) return <LongText text={text} />;
  const at = from + offset;
  return (
    <>
      <LongText text={text.slice(0, at)} />
      <mark>{text.slice(at, at + query.length)}</mark>
      <LongText text={text.slice(at + query.length)} />
    </>
  );
}
