import { type ComponentChildren, render } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Editor, EditorModule } from "./editor";
import type { Badge, Line, Listing, Run, Tool } from "./model";
import { Sentence, useAnswer } from "./parts";
import type { Store } from "./store";
import { Tree } from "./tree";
import { count } from "./wording";
import type { Workspace } from "./workspace";

interface ProgramProps {
  store: Store;
  workspace: Workspace;
  index: number;
  editor: EditorModule | undefined;
  onCalls: (line: number, badge: Badge) => void;
}

/** What a line shows besides its code. */
interface Notes {
  beside: ComponentChildren[];
  below: ComponentChildren[];
}

/** Return the run that a program's annotations come from, which is its latest replay if it has one. */
export function subjectOf(store: Store, workspace: Workspace, index: number) {
  const replay = workspace.replays[index];
  const run: Run = replay?.run ?? store.run;
  const position = replay ? 0 : index;
  const step = run.steps.find((found) => found.program?.index === position);
  const error = step?.program?.ended_run ? run.error : step?.program?.error;
  const findings = run.findings.filter((finding) => finding.program === position);
  return { replay, step, error, findings, variables: run.variables?.[position] ?? [] };
}

/** Show a program with what each line called, held and got wrong. */
export function ProgramPane({ store, workspace, index, editor, onCalls }: ProgramProps) {
  const { replay, step, error, findings, variables } = subjectOf(store, workspace, index);
  const [opened, setOpened] = useState<string>();
  const isOpen = variables.some(({ name }) => name === opened);
  const value = useAnswer(
    () =>
      isOpen && opened ? store.ask("variable", { program: index, name: opened, replayed: !!replay }) : null,
    `${isOpen && opened} ${replay?.serial}`,
  );
  const notesOf = (line: Line): Notes => ({
    beside: [
      ...variables
        .filter((variable) => variable.line === line.number)
        .map(({ name, summary }) => (
          <button
            type="button"
            key={name}
            class="ptc-variable"
            title={`Open the value of ${name}`}
            onClick={() => setOpened((before) => (before === name ? undefined : name))}
          >
            {`${name}: ${summary}`}
          </button>
        )),
      ...line.badges.map((badge) => (
        <button
          type="button"
          key={badge.tool ?? badge.text}
          class={`ptc-pill ptc-${badge.colour}`}
          title={`Show these calls of line ${line.number}`}
          onClick={() => onCalls(line.number, badge)}
        >
          {badge.text}
        </button>
      )),
    ],
    below: [error, ...findings].flatMap((fault) =>
      fault?.line === line.number ? (
        <div class={`ptc-fault ptc-${fault === error ? "red" : "amber"}`}>
          <b class="ptc-ink">{fault === error ? "✕ " : "⚠ "}</b>
          {fault === error ? fault.message : <Sentence text={fault.message} />}
        </div>
      ) : (
        []
      ),
    ),
  });
  const target = workspace.target?.program === index ? workspace.target : undefined;
  const listing = step?.program ?? { lines: [], skipped_after: 0 };

  return (
    <div hidden={index !== workspace.program}>
      {editor && store.run.editing ? (
        <Editable
          module={editor}
          tools={store.run.editing.tools}
          code={workspace.codeOf(index)}
          annotated={replay?.edit.code ?? workspace.recorded(index)}
          listing={listing}
          notesOf={notesOf}
          target={target}
          onChange={(text) => workspace.editCode(index, text)}
        />
      ) : (
        <Lines listing={listing} notesOf={notesOf} target={target} />
      )}
      {isOpen && (
        <fieldset class="ptc-pane" aria-label={`The variable ${opened}`}>
          <div class="ptc-toolbar">
            <b class="ptc-mono">{opened}</b>
            <span class="ptc-muted ptc-grow">when the program ended</span>
            <button type="button" aria-label="Close the variable" onClick={() => setOpened(undefined)}>
              ✕
            </button>
          </div>
          {value.value === undefined ? (
            <p class="ptc-remark">{value.problem ?? "The value comes once the kernel is free."}</p>
          ) : (
            <Tree key={opened} label={`the value of ${opened}`} json={value.value} />
          )}
        </fieldset>
      )}
    </div>
  );
}

interface LinesProps {
  listing: Listing;
  notesOf?: (line: Line) => Notes;
  /** The line that the reader last asked to see. */
  target?: { line: number };
}

/** The listing of a program that cannot be edited. */
export function Lines({ listing, notesOf, target }: LinesProps) {
  const box = useRef<HTMLDivElement>(null);
  useEffect(() => {
    if (target) box.current?.querySelector<HTMLElement>(".ptc-target")?.focus();
  }, [target]);
  const gap = (lines: number) =>
    lines > 0 && <div class="ptc-gap">{`… ${count(lines, "line")} not shown`}</div>;
  return (
    <div class="ptc-code" ref={box} tabIndex={listing.lines.length > 15 ? 0 : undefined}>
      {listing.lines.map((line) => {
        const notes = notesOf?.(line);
        const mark = line.mark ? `ptc-marked ptc-${line.mark}` : "";
        return (
          <div key={line.number}>
            {gap(line.skipped_before)}
            <div class={`ptc-line ${mark} ${line.number === target?.line ? "ptc-target" : ""}`} tabIndex={-1}>
              <span class="ptc-number">{line.number}</span>
              <span class="ptc-source">
                {line.tokens.map(([tone, text], n) => (
                  <span key={n} class={tone ? `ptc-ink ptc-${tone}` : undefined}>
                    {text}
                  </span>
                ))}
                <span class="ptc-beside">{notes?.beside}</span>
              </span>
            </div>
            {notes?.below}
          </div>
        );
      })}
      {gap(listing.skipped_after)}
    </div>
  );
}

interface EditableProps extends LinesProps {
  module: EditorModule;
  tools: Tool[];
  code: string;
  /** The code that `listing` describes. */
  annotated: string;
  notesOf: (line: Line) => Notes;
  onChange: (code: string) => void;
}

function Editable(props: EditableProps) {
  const { code, annotated, listing, target } = props;
  const box = useRef<HTMLDivElement>(null);
  const editor = useRef<Editor | null>(null);
  const latest = useRef(props);
  latest.current = props;

  useLayoutEffect(() => {
    const { module, code, tools } = latest.current;
    const made = module.createEditor(box.current as HTMLElement, code, tools, (text) =>
      latest.current.onChange(text),
    );
    editor.current = made;
    return () => made.destroy();
  }, []);
  useLayoutEffect(() => editor.current?.setCode(code), [code]);
  // While the code differs, the editor moves the notes that it has along with their lines.
  const isAnnotated = code === annotated;
  useLayoutEffect(() => {
    if (!isAnnotated) return;
    const element = (name: string, children: ComponentChildren[]) => {
      if (!children.length) return undefined;
      const holder = Object.assign(document.createElement("span"), { className: name });
      render(children, holder);
      return holder;
    };
    editor.current?.annotate(
      listing.lines.map((line) => {
        const { beside, below } = latest.current.notesOf(line);
        const { number, mark } = line;
        return { number, mark, beside: element("ptc-beside", beside), below: element("ptc-below", below) };
      }),
    );
  }, [listing, isAnnotated]);
  useEffect(() => target && editor.current?.reveal(target.line), [target]);

  return <div class="ptc-code ptc-editor" ref={box} />;
}
