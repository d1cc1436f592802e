import { useCallback, useRef, useState } from "preact/hooks";
import type { Replay } from "./model";
import type { Edit } from "./requests";
import type { Row, Store } from "./store";
import { messageOf } from "./wording";

export interface Replayed extends Replay {
  edit: Edit;
  serial: number;
}

export type Workspace = ReturnType<typeof useWorkspace>;

function isSame(a: Edit["results"], b: Edit["results"]): boolean {
  return Object.keys({ ...a, ...b }).every((number) => a[Number(number)] === b[Number(number)]);
}

/** The workspace holds the reader's edits and replays, which outlast any change of program or filter. */
export function useWorkspace(store: Store) {
  const programs = store.run.steps.flatMap((step) => step.program ?? []);
  const [chosen, choose] = useState<number>();
  const [code, setCode] = useState<Record<number, string>>({});
  const [results, setResults] = useState<Record<number, string>>({});
  const [replays, setReplays] = useState<Record<number, Replayed | undefined>>({});
  const [isReplaying, setReplaying] = useState(false);
  const [problem, setProblem] = useState<string>();
  const [target, setTarget] = useState<{ program: number; line: number }>();
  const serials = useRef(0);
  const program = chosen ?? Math.max(0, programs.length - 1);
  const recorded = (index: number) => store.run.editing?.code[index] ?? "";
  const codeOf = (index: number) => code[index] ?? recorded(index);
  const edit: Edit = { program, code: codeOf(program), results };
  // A key can follow the last edit before the view has been drawn again.
  const latest = useRef(edit);
  latest.current = edit;

  async function replay() {
    const [serial, sent] = [++serials.current, latest.current];
    const take = (answer: Replay) =>
      serial === serials.current &&
      setReplays((all) => ({ ...all, [program]: { ...answer, edit: sent, serial } }));
    setReplaying(true);
    setProblem(undefined);
    try {
      // The output comes first, since the findings and the variables take a second replay.
      take(await store.ask("replay", sent).finally(() => serial === serials.current && setReplaying(false)));
      if (serial === serials.current) take(await store.ask("check", { program }));
    } catch (error) {
      if (serial === serials.current) setProblem(messageOf(error));
    }
  }

  const placeOf = (row: Row) => {
    const own = store.run.steps[row.step]?.program?.index;
    const index = replays[program]?.lines[row.number] ? program : own;
    const replayed = index === undefined ? undefined : replays[index];
    const line = replayed ? replayed.lines[row.number] : row.line;
    return index === undefined || !line ? undefined : { program: index, line };
  };
  const isFrom = useCallback(
    (row: Row, place: { program: number; line: number }) =>
      replays[place.program]
        ? replays[place.program]?.lines[row.number] === place.line
        : row.line === place.line && store.run.steps[row.step]?.program?.index === place.program,
    [store, replays],
  );

  const shown = replays[program]?.edit;

  return {
    programs,
    program,
    choose,
    edit,
    codeOf,
    recorded,
    results,
    replays,
    isReplaying,
    problem,
    setProblem,
    target,
    replay,
    stop: () => void store.ask("stop", {}).catch((error) => setProblem(messageOf(error))),
    /** The code or a result has been edited since the chosen program's replay. */
    isReplayOld: shown !== undefined && (shown.code !== edit.code || !isSame(shown.results, results)),
    placeOf,
    isFrom,
    isEdited: edit.code !== recorded(program) || Object.keys(results).length > 0,
    goTo(index: number, line: number) {
      choose(index);
      setTarget({ program: index, line });
    },
    editCode(index: number, text: string) {
      latest.current = { ...latest.current, code: text };
      setCode((all) => ({ ...all, [index]: text }));
    },
    /** With no text, the call has its recorded result again. */
    editResult(number: number, text?: string) {
      const { [number]: _, ...others } = latest.current.results;
      latest.current = {
        ...latest.current,
        results: text === undefined ? others : { ...others, [number]: text },
      };
      setResults(latest.current.results);
    },
    undo() {
      serials.current += 1;
      if (isReplaying) store.ask("stop", {}).catch(console.debug);
      setReplaying(false);
      setCode((all) => ({ ...all, [program]: recorded(program) }));
      setResults({});
      setReplays((all) => ({ ...all, [program]: undefined }));
      setProblem(undefined);
    },
  };
}
