import type { ComponentChildren } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { matching, patternsOf, termsOf } from "./filter";
import type { Run } from "./model";
import { Heading, Meter, useAnswer, useUniqueId } from "./parts";
import type { Row, Store } from "./store";
import { count, duration, figure } from "./wording";

const ROW_HEIGHT = 24;
const ROWS_IN_SIGHT = 12;
const SPARE_ROWS = 8;
const NOTABLE = "needs attention";

export interface Filter {
  text: string;
  tool: string;
  state: string;
  place: { program: number; line: number } | null;
}

export const NO_FILTER: Filter = { text: "", tool: "", state: "", place: null };

interface CallsProps {
  store: Store;
  filter: Filter;
  onFilter: (filter: Filter) => void;
  selected: number | null;
  onSelect: (number: number | null) => void;
  /** Say whether a line made a call, in its program's latest replay or else as recorded. */
  isFrom: (row: Row, place: { program: number; line: number }) => boolean;
  lineOf: (row: Row) => number | null;
  edited: Record<number, string>;
  /** The pane of the selected call. */
  children: ComponentChildren;
}

export function Calls({ store, filter, onFilter, isFrom, children, ...list }: CallsProps) {
  const { run, rows } = store;
  const terms = useMemo(() => termsOf(filter.text), [filter.text]);
  const needsKernel = terms.length > 0 && rows.some((row) => !row.whole);
  const found = useAnswer(
    () => (needsKernel && !run.live ? store.ask("search", { patterns: patternsOf(terms) }) : null),
    `${filter.text} ${run.now}`,
  );
  const shown = useMemo(() => {
    const { tool, state, place } = filter;
    const fits = (row: Row) =>
      (!tool || row.tool === tool) &&
      (!state || (state === NOTABLE ? row.notable : row.state === state)) &&
      (!place || isFrom(row, place));
    return matching(rows.filter(fits), terms, found.value);
  }, [rows, filter, terms, found.value, isFrom]);
  const tools = useMemo(() => tally(rows.map((row) => row.tool)), [rows]);
  const states = useMemo(
    () => tally(rows.flatMap((row) => (row.notable ? [NOTABLE, row.state] : [row.state]))),
    [rows],
  );
  const steps = run.steps.filter((step) => step.total);
  const total = steps.reduce((sum, step) => sum + step.total, 0);
  const done = steps.reduce((sum, step) => sum + step.done, 0);
  const only = steps.length === 1 ? steps[0] : undefined;
  const summary = only?.summary ?? count(total, "call");

  return (
    <>
      <Heading
        title={only?.title ?? "Tool calls"}
        aside={shown.length < rows.length ? `${figure(shown.length)} of ${summary}` : summary}
      />
      {run.live && (
        <Meter
          label="Finished"
          share={done / total}
          figure={`${figure(done)} of ${figure(total)}`}
          tone="blue"
        />
      )}
      <div class="ptc-toolbar">
        <input
          type="search"
          aria-label="Filter calls"
          placeholder="Filter: text, id: 12, or call 250"
          value={filter.text}
          onInput={(event) => onFilter({ ...filter, text: event.currentTarget.value })}
        />
        {filter.place && (
          <button type="button" title="Show the calls of every line" onClick={() => onFilter(NO_FILTER)}>
            {`From line ${filter.place.line} ✕`}
          </button>
        )}
        <Choice
          name="Tool"
          options={tools}
          value={filter.tool}
          set={(tool) => onFilter({ ...filter, tool })}
        />
        <Choice
          name="Status"
          options={states}
          value={filter.state}
          set={(state) => onFilter({ ...filter, state })}
        />
      </div>
      <div class={list.selected === null ? "ptc-split" : "ptc-split ptc-opened"}>
        <div class="ptc-list">
          {shown.length ? (
            <List key={JSON.stringify(filter)} run={run} rows={shown} {...list} />
          ) : (
            <p class="ptc-remark">No call matches.</p>
          )}
          {needsKernel && !found.value && (
            <p class="ptc-remark">{found.problem ?? "Long values are searched once the kernel is free."}</p>
          )}
        </div>
        {children}
      </div>
    </>
  );
}

function tally(names: string[]): Map<string, number> {
  const counts = new Map<string, number>();
  for (const name of names) counts.set(name, (counts.get(name) ?? 0) + 1);
  return counts;
}

function Choice(props: {
  name: string;
  options: Map<string, number>;
  value: string;
  set: (to: string) => void;
}) {
  const names = [...new Set([...props.options.keys(), props.value])].filter(Boolean).sort();
  return (
    <select
      aria-label={props.name}
      value={props.value}
      onChange={(event) => props.set(event.currentTarget.value)}
    >
      <option value="">{`Any ${props.name.toLowerCase()}`}</option>
      {names.map((name) => (
        <option key={name} value={name}>{`${name} (${figure(props.options.get(name) ?? 0)})`}</option>
      ))}
    </select>
  );
}

type ListProps = Pick<CallsProps, "selected" | "onSelect" | "lineOf" | "edited"> & { run: Run; rows: Row[] };

/** Only the rows in sight exist, so the list is as quick with ten thousand calls as with ten. */
function List({ run, rows, selected, onSelect, lineOf, edited }: ListProps) {
  const box = useRef<HTMLDivElement>(null);
  const [top, setTop] = useState(0);
  const following = useRef(true);
  const id = useUniqueId();
  const at = rows.findIndex((row) => row.number === selected);
  const follows = run.live && following.current && at < 0;
  const wanted = follows ? rows.findLastIndex((row) => row.state !== "queued") : at;

  useLayoutEffect(() => {
    if (!box.current || wanted < 0) return;
    const least = (wanted + 1 - ROWS_IN_SIGHT) * ROW_HEIGHT;
    box.current.scrollTop = Math.min(Math.max(box.current.scrollTop, least), wanted * ROW_HEIGHT);
    setTop(box.current.scrollTop);
  }, [wanted]);

  const onKeyDown = (event: KeyboardEvent) => {
    const moves: Record<string, number> = {
      ArrowDown: at + 1,
      ArrowUp: at - 1,
      PageDown: at + ROWS_IN_SIGHT,
      PageUp: at - ROWS_IN_SIGHT,
      Home: 0,
      End: rows.length,
      Enter: at,
    };
    const to = moves[event.key];
    if (event.ctrlKey || event.metaKey || (to === undefined && event.key !== "Escape")) return;
    event.preventDefault();
    onSelect(to === undefined ? null : (rows[Math.min(Math.max(to, 0), rows.length - 1)]?.number ?? null));
  };
  const first = Math.max(0, Math.floor(top / ROW_HEIGHT) - SPARE_ROWS);
  const inSight = rows.slice(first, first + ROWS_IN_SIGHT + 2 * SPARE_ROWS);
  const place = timeLine(run);
  const several = run.steps.filter((step) => step.program).length > 1;
  const stopFollowing = () => {
    following.current = false;
  };

  return (
    <div
      class="ptc-calls"
      role="listbox"
      aria-label="Tool calls"
      aria-activedescendant={inSight.some((row) => row.number === selected) ? `${id}-${selected}` : undefined}
      tabIndex={0}
      ref={box}
      style={{ maxHeight: `${ROWS_IN_SIGHT * ROW_HEIGHT}px`, "--digits": String(rows.at(-1)?.number).length }}
      onScroll={(event) => setTop(event.currentTarget.scrollTop)}
      onWheel={stopFollowing}
      onPointerDown={stopFollowing}
      onKeyDown={onKeyDown}
    >
      <div style={{ height: `${rows.length * ROW_HEIGHT}px`, paddingTop: `${first * ROW_HEIGHT}px` }}>
        {inSight.map((row, n) => {
          const step = run.steps[row.step];
          const bar = place(row);
          const program = several && step?.program ? `P${step.program.index + 1} ` : "";
          return (
            // biome-ignore lint/a11y: the list keeps the focus, and takes the keys for its rows.
            <div
              key={row.number}
              id={`${id}-${row.number}`}
              class={`ptc-call ptc-${row.colour}`}
              role="option"
              aria-selected={row.number === selected}
              aria-posinset={first + n + 1}
              aria-setsize={rows.length}
              onClick={() => onSelect(row.number === selected ? null : row.number)}
            >
              <span class="ptc-number">{row.number} </span>
              <span class="ptc-label">
                <b class="ptc-ink">{row.tool}</b> <span class="ptc-muted">{row.brief} </span>
              </span>
              <span class="ptc-place">
                {program}
                {lineOf(row) ? `line ${lineOf(row)} ` : step?.direct && "direct "}
              </span>
              <span class={row.seconds === null ? "ptc-bar ptc-unfinished" : "ptc-bar"}>
                {bar && <i style={bar.style} />}
              </span>
              <span class="ptc-took">{row.played ? "recorded" : bar && duration(bar.seconds)} </span>
              <span class={row.notable ? "ptc-outcome ptc-ink" : "ptc-outcome"}>
                {row.number in edited ? <b>edited</b> : row.outcome}
              </span>
            </div>
          );
        })}
      </div>
    </div>
  );
}

/** The steps lie end to end, since the waits for the model between them would dwarf every bar. */
function timeLine(run: Run) {
  let whole = 0;
  const origins = run.steps.map((step) => {
    whole += step.length;
    return step.begin + step.length - whole;
  });
  return (row: Row) => {
    if (row.started === null) return null;
    const seconds = row.seconds ?? Math.max(0, run.now - row.started);
    const width = Math.min(100, Math.max(0.8, (100 * seconds) / (whole || 1)));
    const left = Math.min((100 * (row.started - (origins[row.step] ?? 0))) / (whole || 1), 100 - width);
    return { seconds, style: { marginLeft: `${left}%`, width: `${width}%` } };
  };
}
