import { useRef, useState } from "preact/hooks";
import { insertCell } from "./notebook";
import { Block, CopyButton, Heading, Meter, Notice } from "./parts";
import { subjectOf } from "./program";
import type { Store } from "./store";
import { count, messageOf, size } from "./wording";
import type { Replayed, Workspace } from "./workspace";

interface Props {
  store: Store;
  workspace: Workspace;
}

export function ReplayBar({ store, workspace }: Props) {
  const [cell, setCell] = useState<string>();
  const edited = Object.keys(workspace.results).length;
  const isMaking = useRef(false);
  const makeCell = async (button: HTMLElement, clicks: number) => {
    if (isMaking.current || clicks > 1) return;
    isMaking.current = true;
    try {
      const source = await store.ask("cell", workspace.edit);
      setCell((await insertCell(button, source)) ? undefined : source);
    } catch (error) {
      workspace.setProblem(messageOf(error));
    } finally {
      isMaking.current = false;
    }
  };
  return (
    <>
      <fieldset class="ptc-toolbar" disabled={!store.connected}>
        <button type="button" class="ptc-primary ptc-blue" onClick={workspace.replay}>
          Replay
        </button>
        {workspace.isReplaying && (
          <button type="button" onClick={workspace.stop}>
            Stop
          </button>
        )}
        <span class="ptc-muted ptc-grow" role="status">
          {workspace.isReplaying ? "Replaying…" : "Ctrl-Enter. No model and no tool runs."}
          {edited > 0 && ` ${count(edited, "result")} edited.`}
        </span>
        <button
          type="button"
          disabled={!workspace.isEdited && !workspace.replays[workspace.program]}
          onClick={workspace.undo}
        >
          Undo edits
        </button>
        <button type="button" onClick={(event) => makeCell(event.currentTarget, event.detail)}>
          Make a cell
        </button>
      </fieldset>
      {workspace.problem && (
        <Notice tone="red">
          <span role="alert">{workspace.problem}</span>
        </Notice>
      )}
      {cell && (
        <div class="ptc-pane">
          <div class="ptc-toolbar">
            <span class="ptc-grow">Paste this into a new cell.</span>
            <CopyButton text={() => cell} label="Copy the cell" />
          </div>
          <Block text={cell} />
        </div>
      )}
    </>
  );
}

/** Show what the chosen program emitted, and after a replay what differs from the recorded run. */
export function OutputPane({ store, workspace }: Props) {
  const { replay, step, error, findings } = subjectOf(store, workspace, workspace.program);
  const output = step?.program?.output;
  const returned = step?.returned ?? 0;
  const most = Math.max(returned, output?.bytes ?? 0);
  const title = replay ? "Replayed output" : returned > (output?.bytes ?? 0) ? "Reduced output" : "Output";
  const differing = Object.keys(replay?.changes ?? {});
  const verdict = differing.length ? `changed: ${differing.join(", ")}` : "the same as recorded";
  // The recorded run's own error and findings are at the top of the view.
  const unplaced = [replay || !step?.program?.ended_run ? error : null, ...(replay ? findings : [])];
  const isOld = workspace.isReplayOld;
  return (
    <div class={isOld ? "ptc-old" : undefined}>
      {isOld && (
        <Notice tone="amber" title="Old.">
          <span role="status">
            This replay is from before your last edit. Replay again to see its effect.
          </span>
        </Notice>
      )}
      {unplaced.map(
        (fault, n) =>
          fault &&
          !step?.program?.lines.some((line) => line.number === fault.line) && (
            <Notice key={n} tone={fault === error ? "red" : "amber"} title={fault.title}>
              {fault.message}
            </Notice>
          ),
      )}
      {(output || replay) && <Heading title={title} aside={replay ? verdict : output?.aside} />}
      {output && returned > 0 && (
        <>
          <Meter label="Tools returned" share={returned / most} figure={size(returned)} tone="grey" />
          <Meter
            label={output.label}
            share={output.bytes / most}
            figure={size(output.bytes)}
            tone={store.run.trouble?.writes ? "grey" : "green"}
          />
        </>
      )}
      {output?.text && <Block class="ptc-output" text={output.text} />}
      {(output || replay) && !output?.bytes && <p class="ptc-remark">Nothing was emitted.</p>}
      {output?.images.map((url, n) => (
        <img key={url} src={url} alt={`Number ${n + 1} from the program`} />
      ))}
      {replay && <Changes replay={replay} />}
    </div>
  );
}

function Changes({ replay }: { replay: Replayed }) {
  const tones: Record<string, string> = { "-": "ptc-marked ptc-red", "+": "ptc-marked ptc-green" };
  return (
    <>
      {Object.entries(replay.changes).map(([part, lines]) => (
        <div key={part}>
          <Heading title={`What differs: ${part}`} aside="− recorded, + replayed" />
          <div class="ptc-block ptc-diff" tabIndex={lines.join().length > 200 ? 0 : undefined}>
            {lines.map((line, n) => (
              <div key={n} class={tones[line.charAt(0)]}>
                {line}
              </div>
            ))}
          </div>
        </div>
      ))}
      {replay.unused.map((number) => (
        <Notice key={number} tone="amber">
          {`This program never made call ${number}, so its edited result had no effect.`}
        </Notice>
      ))}
    </>
  );
}
