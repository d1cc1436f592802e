import { useLayoutEffect, useRef } from "preact/hooks";
import type { Activity, Message } from "./model";
import { Block, Heading, markdown } from "./parts";
import type { Row, Store } from "./store";
import { count } from "./wording";

const CALLS_PER_STEP = 4;
const TONES: Record<string, string> = { user: "blue", assistant: "purple" };

interface Props {
  store: Store;
  onCall: (number: number) => void;
  onProgram: (index: number) => void;
}

/** Show who said what, with each turn's programs and calls beneath it. A click opens one below. */
export function Conversation({ store, onCall, onProgram }: Props) {
  const { conversation, steps, live } = store.run;
  const box = useRef<HTMLDivElement>(null);
  const following = useRef(true);
  const stopFollowing = () => {
    following.current = false;
  };
  useLayoutEffect(() => {
    if (live && following.current) box.current?.scrollTo(0, box.current.scrollHeight);
  });
  const rowsOf = new Map<number, Row[]>(steps.map((_, index) => [index, []]));
  for (const row of store.rows) rowsOf.get(row.step)?.push(row);

  const work = (index: number) => {
    const { program, total = 0 } = steps[index] ?? {};
    const rows = (rowsOf.get(index) ?? []).toSorted((a, b) => Number(b.notable) - Number(a.notable));
    const shown = rows.slice(0, CALLS_PER_STEP);
    return (
      <div key={index}>
        {program && (
          <button type="button" class="ptc-work" onClick={() => onProgram(program.index)}>
            <b class={program.error ? "ptc-ink ptc-red" : undefined}>{program.title}</b>{" "}
            <span class="ptc-muted">
              {[program.error && "failed", count(total, "call")].filter(Boolean).join(" · ")}
              {program.output?.text && ` → ${program.output.text.slice(0, 200)}`}
            </span>
          </button>
        )}
        {shown.map((row) => (
          <button
            type="button"
            key={row.number}
            class={`ptc-work ptc-${row.colour}`}
            onClick={() => onCall(row.number)}
          >
            <span class="ptc-muted">{row.number}</span> <b class="ptc-ink">{row.tool}</b>{" "}
            {row.state !== "ok" && <span class="ptc-ink">{`${row.state} `}</span>}
            <span class="ptc-muted">{row.brief}</span>
          </button>
        ))}
        {total > shown.length && (
          <div class="ptc-remark">{`… ${count(total - shown.length, "more call")} below`}</div>
        )}
      </div>
    );
  };

  return (
    <>
      <Heading
        title="Conversation"
        aside={[count(conversation.length, "message"), store.run.user].filter(Boolean).join(" · ")}
      />
      <div
        class="ptc-conversation"
        ref={box}
        // biome-ignore lint/a11y: the keyboard can scroll a box only if it takes the focus.
        tabIndex={0}
        onWheel={stopFollowing}
        onPointerDown={stopFollowing}
      >
        {conversation.map((message, n) => (
          <div key={n}>
            {message.earlier !== (conversation[n - 1]?.earlier ?? false) && (
              <Heading title={message.earlier ? "Earlier turns" : "This run"} />
            )}
            <Said message={message} />
            {message.steps.length + message.work.length > 0 && (
              <div class="ptc-turn">
                <Activities listed={message.work} />
                {message.steps.map(work)}
              </div>
            )}
          </div>
        ))}
      </div>
    </>
  );
}

function Said({ message }: { message: Message }) {
  return (
    <div class={`ptc-message ptc-${TONES[message.role] ?? "grey"}`}>
      <b class="ptc-ink">{`${message.role}: `}</b>
      <div class={message.is_answer ? "ptc-answer" : undefined}>
        {message.markdown.length ? message.markdown.map(markdown) : <Spoken text={message.text} />}
        {message.cut_off && <CutOff />}
      </div>
    </div>
  );
}

export function Spoken({ text }: { text: string }) {
  return (
    <div class="ptc-prompt" tabIndex={text.length > 200 || text.includes("\n") ? 0 : undefined}>
      {text}
    </div>
  );
}

export function CutOff() {
  return <span class="ptc-pill ptc-amber">cut off here: not a whole answer</span>;
}

export function Activities({ listed }: { listed: Activity[] }) {
  return (
    <>
      {listed.map((done, n) => (
        <details key={n} class={`ptc-activity ptc-${done.failed ? "red" : "blue"}`}>
          <summary class="ptc-mono ptc-one-line">
            <b class="ptc-ink">{done.name}</b> <span class="ptc-muted">{done.given.slice(0, 60)}</span>
            {done.result && ` → ${done.result.slice(0, 120)}`}
          </summary>
          {done.given && <Block text={done.given} />}
          <Block text={done.result || "The result is not in the response."} />
        </details>
      ))}
    </>
  );
}
