import { useEffect, useLayoutEffect, useReducer, useRef, useState } from "preact/hooks";
import { Approvals } from "./approvals";
import { CallPane } from "./call";
import { Calls, NO_FILTER } from "./calls";
import { Activities, Conversation, CutOff, Spoken } from "./conversation";
import type { EditorModule } from "./editor";
import type { Badge, Fault, Run } from "./model";
import { keepKeyFromNotebook } from "./notebook";
import { OutputPane, ReplayBar } from "./output";
import { Heading, markdown, Notice, Sentence, Status } from "./parts";
import { Lines, ProgramPane, subjectOf } from "./program";
import type { Store } from "./store";
import { figure } from "./wording";
import { useWorkspace, type Workspace } from "./workspace";

/** The whole explorer: a live run, a paused one, the inspector, or the one-file page. */
export function View({ store, editor }: { store: Store; editor?: Promise<EditorModule> }) {
  const [, redraw] = useReducer<number, void>((frames) => frames + 1, 0);
  useLayoutEffect(() => store.subscribe(() => redraw()), [store]);
  const [module, setModule] = useState<EditorModule>();
  useEffect(() => void editor?.then(setModule), [editor]);
  const workspace = useWorkspace(store);
  const [filter, setFilter] = useState(NO_FILTER);
  const [selected, select] = useState<number | null>(null);
  const root = useRef<HTMLDivElement>(null);
  const visited = useRef(new Set<number>()).current.add(workspace.program);

  const { run } = store;
  const row = selected === null ? undefined : store.row(selected);
  const program = subjectOf(store, workspace, workspace.program).step?.program;
  const kind = run.deciding ? "ptc-approvals" : run.live ? "ptc-live" : "ptc-inspector";
  const focusCalls = () => root.current?.querySelector<HTMLElement>(".ptc-calls")?.focus();
  const showCalls = (index: number, line: number, { tool = "", state = "" }: Badge) => {
    setFilter({ text: "", tool, state, place: { program: index, line } });
    requestAnimationFrame(focusCalls);
  };
  const showCall = (number: number) => {
    setFilter(NO_FILTER);
    select(number);
    requestAnimationFrame(focusCalls);
  };
  const showProgram = (index: number) => workspace.goTo(index, 1);
  const onKeyDown = (event: KeyboardEvent) => {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey) || !run.editing) return;
    event.preventDefault();
    event.stopPropagation();
    workspace.replay();
  };

  return (
    // biome-ignore lint/a11y: it only hears the keys of the controls inside it.
    <div
      // The last two classes keep MathJax from reading dollar signs as formulas.
      class={`ptc-explorer ${kind} tex2jax_ignore mathjax_ignore`}
      // JupyterLab would take the editor's keys for the notebook's own commands.
      data-lm-suppress-shortcuts="true"
      ref={root}
      onKeyDownCapture={onKeyDown}
      onKeyDown={keepKeyFromNotebook}
    >
      <Summary run={run} workspace={workspace} onCall={showCall} />
      {!store.connected && !run.deciding && (
        <Notice tone="amber">
          <Sentence
            text={`The kernel that made this view is gone. If the run was kept, ${
              run.live
                ? `define its tools again, and go on with ${run.hints.resume}`
                : `open it again with ${run.hints.inspect}`
            }.`}
          />
        </Notice>
      )}
      <Approvals store={store} />
      {run.conversation.length > 0 && (
        <Conversation store={store} onCall={showCall} onProgram={showProgram} />
      )}
      {run.activities.length > 0 && (
        <Heading title="Searches and hosted tools" aside="from the conversation" />
      )}
      <Activities listed={run.activities} />
      {(program || run.editing) && (
        <>
          <Heading title="Program" aside={program?.aside}>
            {workspace.programs.length > 1 && (
              <select
                aria-label="Program"
                value={workspace.program}
                onChange={(event) => workspace.choose(Number(event.currentTarget.value))}
              >
                {workspace.programs.map(({ index, title, error }) => (
                  <option key={index} value={index}>{`${title}${error ? " (failed)" : ""}`}</option>
                ))}
              </select>
            )}
          </Heading>
          {[...visited].map((index) => (
            <ProgramPane
              key={index}
              store={store}
              workspace={workspace}
              index={index}
              editor={module}
              onCalls={(line, badge) => showCalls(index, line, badge)}
            />
          ))}
          {run.editing && <ReplayBar store={store} workspace={workspace} />}
          <OutputPane store={store} workspace={workspace} />
        </>
      )}
      {store.rows.length > 0 && (
        <Calls
          store={store}
          filter={filter}
          onFilter={setFilter}
          selected={selected}
          onSelect={select}
          isFrom={workspace.isFrom}
          lineOf={(call) => workspace.placeOf(call)?.line ?? call.line}
          edited={workspace.results}
        >
          {row && (
            <CallPane
              key={row.number}
              store={store}
              row={row}
              workspace={workspace}
              onClose={() => {
                select(null);
                focusCalls();
              }}
            />
          )}
        </Calls>
      )}
      {run.draft && (
        <>
          <Heading
            title="Program"
            aside={run.live ? "being written" : "cut off while it was being written"}
          />
          <Lines listing={run.draft} />
        </>
      )}
      {run.waiting && <p class="ptc-remark">{run.waiting}</p>}
    </div>
  );
}

function Summary({
  run,
  workspace,
  onCall,
}: {
  run: Run;
  workspace: Workspace;
  onCall: (number: number) => void;
}) {
  const several = workspace.programs.length > 1;
  /** A fault that has a line gives its message there, and only leads to it from here. */
  const notice = (fault: Fault, tone: string, index: number | null | undefined) => {
    const { line } = fault;
    const program = typeof index === "number" ? workspace.programs[index] : undefined;
    const isPlaced = program?.lines.some(({ number }) => number === line);
    return (
      <Notice tone={tone} title={fault.title}>
        {program && isPlaced && workspace.replays[program.index] ? (
          "This was in the recorded program. The replay is below."
        ) : program && line && isPlaced ? (
          <button type="button" class="ptc-link" onClick={() => workspace.goTo(program.index, line)}>
            {`See ${several ? `program ${program.index + 1}, ` : ""}line ${line}`}
          </button>
        ) : tone === "red" ? (
          <div class="ptc-mono ptc-wrap">{fault.message}</div>
        ) : (
          <Sentence text={fault.message} />
        )}
      </Notice>
    );
  };
  const { trouble } = run;
  const isLeading = run.conversation.length > 0 || trouble?.writes;
  const wentWrong = (
    <>
      {run.error && notice(run.error, "red", workspace.programs.find((program) => program.ended_run)?.index)}
      {trouble && (
        <Notice tone={trouble.tone} title={trouble.title}>
          {trouble.calls.map(({ number, label, why }) => (
            <div key={number} class="ptc-trouble">
              <button
                type="button"
                class="ptc-link"
                onClick={() => onCall(number)}
              >{`Call ${number}`}</button>{" "}
              <span class="ptc-mono">{label}</span> {why}
            </div>
          ))}
          {trouble.left_out > 0 && <span class="ptc-muted">{`… and ${figure(trouble.left_out)} more`}</span>}
        </Notice>
      )}
      {run.stopped && (
        <Notice tone="amber" title="Stopped." sign="■">
          <Sentence text={run.stopped} />
        </Notice>
      )}
      {run.silence && (
        <Notice tone="amber" title="No reply.">
          {run.silence}
        </Notice>
      )}
    </>
  );
  return (
    <>
      <div class="ptc-header">
        <Status name={run.outcome} />
        <b>{run.runtime}</b>
        <span class="ptc-muted">{run.model}</span>
        <span class="ptc-muted ptc-mono ptc-grow" title="The id of this run">
          {run.id}
        </span>
        <span class="ptc-muted">{[...run.totals, run.took].filter(Boolean).join(" · ")}</span>
      </div>
      {isLeading && wentWrong}
      {!run.conversation.length && (
        <>
          {run.prompt && <Spoken text={run.prompt} />}
          {run.answer.length > 0 && (
            <div class="ptc-answer">
              {run.answer.map(markdown)}
              {run.cut_off && <CutOff />}
            </div>
          )}
        </>
      )}
      {!isLeading && wentWrong}
      {run.findings.map((finding) => notice(finding, "amber", finding.program))}
      {run.notes.map((note) => (
        <Notice key={note} tone="blue">
          <Sentence text={note} />
        </Notice>
      ))}
    </>
  );
}
