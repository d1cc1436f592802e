import { useMemo, useState } from "preact/hooks";
import { Block, Status, useAnswer } from "./parts";
import type { Row, Store } from "./store";
import { Tree } from "./tree";
import { duration, messageOf } from "./wording";
import type { Workspace } from "./workspace";

const MOST_EDITED = 1_000_000;
const SHORT_ARGUMENTS = 300;
const PREVIEW = 2000;

interface CallProps {
  store: Store;
  row: Row;
  workspace: Workspace;
  onClose: () => void;
}

function problemIn(json: string | undefined): string | undefined {
  try {
    if (json !== undefined) JSON.parse(json);
    return undefined;
  } catch (error) {
    return `This is not JSON. ${messageOf(error)}`;
  }
}

/** Show the selected call whole. Its result can be edited for the next replay. */
export function CallPane({ store, row, workspace, onClose }: CallProps) {
  const { number } = row;
  const { live, editing, now } = store.run;
  const [isEditing, setEditing] = useState(false);
  const fetchWhole = async () => {
    const [others, result] = await Promise.all([
      store.ask("values", { number }),
      store.ask("result", { number }),
    ]);
    return { ...others, result };
  };
  const fetched = useAnswer(() => (row.whole || live ? null : fetchWhole()), `${row.state} ${live}`);
  const values = row.whole ? row : fetched.value;
  const replay = workspace.replays[workspace.program];
  const isReplayed = replay !== undefined && number in replay.lines;
  const fates = useAnswer(
    () =>
      live || !row.result
        ? null
        : store.ask("fates", { number, replay: isReplayed ? workspace.program : null }),
    `${live || now} ${isReplayed && replay.serial}`,
  );
  const edit = workspace.results[number];
  const problem = useMemo(() => problemIn(edit), [edit]);
  const result = edit ?? values?.result ?? null;
  const recorded = useMemo(
    () => (isEditing && values?.result ? JSON.stringify(JSON.parse(values.result), null, 2) : ""),
    [isEditing, values?.result],
  );
  const place = workspace.placeOf(row);
  const canEdit = editing !== undefined && store.connected && values !== undefined;
  const tooLarge = (result?.length ?? 0) > MOST_EDITED;
  const { printed, detail } = values ?? row;
  const facts = [
    row.played ? "recorded" : row.seconds !== null && duration(row.seconds),
    row.outcome !== row.state && row.outcome,
    row.approved && "approved",
  ];
  const editButton = canEdit && (
    <button
      type="button"
      disabled={tooLarge}
      title={tooLarge ? "It is too large to edit here. Pass overrides= to replay()." : undefined}
      onClick={() => setEditing(true)}
    >
      Edit result
    </button>
  );

  return (
    <fieldset class="ptc-pane" aria-label={`Call ${number}`}>
      <div class="ptc-toolbar">
        <b class={`ptc-mono ptc-ink ptc-${row.colour}`}>{`${number} ${row.tool}`}</b>
        <Status name={row.state} />
        <span class="ptc-muted ptc-grow">{facts.filter(Boolean).join(" · ")}</span>
        {place && (
          <button type="button" onClick={() => workspace.goTo(place.program, place.line)}>
            {`Go to line ${place.line}`}
          </button>
        )}
        <button type="button" aria-label="Close the call" onClick={onClose}>
          ✕
        </button>
      </div>
      {values && values.arguments.length > SHORT_ARGUMENTS ? (
        <Tree label="the arguments" json={values.arguments} />
      ) : (
        <Block text={(values ?? row).arguments} />
      )}
      {!values && (
        <>
          {row.result && <Block text={row.result.slice(0, PREVIEW)} />}
          <p class="ptc-remark">{fetched.problem ?? "The rest comes once the kernel is free."}</p>
        </>
      )}
      {canEdit && (isEditing || problem) ? (
        <>
          <textarea
            class="ptc-result"
            aria-label={`The result of call ${number}, as JSON`}
            aria-invalid={problem !== undefined}
            spellcheck={false}
            rows={10}
            ref={(box) => void (box && isEditing && document.activeElement === document.body && box.focus())}
            value={edit ?? recorded}
            onInput={({ currentTarget: { value } }) => {
              setEditing(true);
              workspace.editResult(number, value === recorded ? undefined : value);
            }}
          />
          <div class="ptc-toolbar">
            <span class={problem ? "ptc-grow ptc-ink ptc-red" : "ptc-grow ptc-muted"}>
              {problem ?? "Ctrl-Enter replays with this result."}
            </span>
            <button type="button" disabled={edit === undefined} onClick={() => workspace.editResult(number)}>
              Restore
            </button>
            <button type="button" disabled={problem !== undefined} onClick={() => setEditing(false)}>
              Done
            </button>
          </div>
        </>
      ) : values && result !== null && !problem ? (
        <Tree
          label="the result"
          json={result}
          fates={edit === replay?.edit.results[number] ? fates.value : null}
        >
          {editButton}
        </Tree>
      ) : (
        editButton
      )}
      {printed && <Block text={`Printed:\n${printed.trimEnd()}`} />}
      {detail && <Block text={detail.trimEnd()} />}
    </fieldset>
  );
}
