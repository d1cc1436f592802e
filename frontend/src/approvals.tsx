import { useLayoutEffect, useRef } from "preact/hooks";
import type { Approval } from "./model";
import { Block, Heading, Notice, Sentence, Status } from "./parts";
import type { Store } from "./store";
import { count } from "./wording";

const LONG = 200;

/** Each held call has a card of its own, which keeps its place and its size once it is decided. */
export function Approvals({ store }: { store: Store }) {
  const { deciding, hints, status } = store.run;
  const pending = store.run.approvals.filter((call) => call.decision === "pending");
  const approvals = deciding ? store.run.approvals : pending;
  const list = useRef<HTMLDivElement>(null);
  // A later pause adds its cards at the end, which may be out of sight.
  useLayoutEffect(() => {
    const box = list.current;
    const cards = [...(box?.querySelectorAll<HTMLElement>(".ptc-held.ptc-amber") ?? [])];
    const isInSight = (card: HTMLElement) =>
      box && Math.abs(card.offsetTop - box.scrollTop - box.clientHeight / 2) < box.clientHeight / 2;
    if (cards[0] && !cards.some(isInSight)) box?.scrollTo(0, cards[0].offsetTop);
  }, [pending[0]?.id]);
  if (!approvals.length) return null;

  const gone = `The kernel that held this run is gone. If the run was kept, define its tools again, then use ${hints.resume}.`;
  const closed = store.connected || !pending.length ? deciding?.closed : gone;
  const open = closed ? [] : pending.filter((call) => !store.sent.has(call.id));
  const inAll = open.filter((call) => call.in_all);
  const leftOut = open.length - inAll.length;
  const waits = `${count(pending.length, "call")} ${pending.length === 1 ? "waits" : "wait"} for a decision`;

  const buttons = (calls: Approval[], disabled: boolean, suffix: string, subject: string) =>
    [true, false].map((approved) => {
      const verb = approved ? "Approve" : "Reject";
      const decide = (event: MouseEvent) => {
        // The second click of a double click may find another call's button, or a later call in "all".
        if (disabled || event.detail > 1) return;
        store.decide(
          calls.map((call) => call.id),
          approved,
        );
      };
      return (
        <button
          type="button"
          key={verb}
          class={approved ? "ptc-primary ptc-green" : undefined}
          aria-label={`${verb}${suffix} ${subject}`}
          aria-disabled={disabled}
          onClick={decide}
        >
          {verb + suffix}
        </button>
      );
    });

  return (
    <>
      <Heading title="Approvals" aside={pending.length ? waits : "all decided"} />
      {deciding && closed && (
        <Notice tone="blue">
          <span role="status">
            <Sentence text={closed} />
          </span>
        </Notice>
      )}
      <div class="ptc-held-calls" ref={list} tabIndex={deciding ? undefined : 0}>
        {approvals.map((call) => {
          const sent = store.sent.get(call.id);
          const isPending = call.decision === "pending";
          return (
            <fieldset
              key={call.id}
              class={`ptc-held ptc-${isPending ? "amber" : "grey"}`}
              aria-label={`Approval of call ${call.number}`}
            >
              <div class="ptc-held-head">
                <span class="ptc-grow">
                  <b class="ptc-mono">{`${call.number} ${call.tool}`}</b>{" "}
                  <span class="ptc-muted">{call.reason}</span>
                </span>
                <span class="ptc-verdict" role="status">
                  {!isPending ? (
                    <Status name={call.decision} />
                  ) : closed ? (
                    "no longer applies"
                  ) : (
                    sent !== undefined && `${sent ? "approving" : "rejecting"}…`
                  )}
                </span>
                {deciding && buttons([call], !open.includes(call), "", `call ${call.number}, ${call.tool}`)}
              </div>
              {call.fields.map(([name, value]) => (
                <div key={name} class="ptc-field">
                  <span class="ptc-muted">
                    {name}
                    {value.length > LONG && <small>{count(value.length, "character")}</small>}
                  </span>
                  <Block text={value} />
                </div>
              ))}
              {call.advice && !closed && (
                <p class="ptc-remark">
                  <Sentence
                    text={
                      deciding ? "Look in your own system first. If it happened, reject it." : call.advice
                    }
                  />
                </p>
              )}
            </fieldset>
          );
        })}
      </div>
      {deciding && approvals.length > 1 && (
        <div class="ptc-toolbar">
          <span class="ptc-muted ptc-grow">
            {store.sent.size > 0 && !closed
              ? "Waiting for the kernel…"
              : status === "paused" &&
                leftOut > 0 &&
                `"All" leaves out ${count(leftOut, "call")} that may already have happened.`}
          </span>
          {buttons(inAll, !inAll.length, " all", "that wait")}
        </div>
      )}
      {!deciding && hints.decide && (
        <p class="ptc-remark">
          <Sentence text={hints.decide} />
        </p>
      )}
    </>
  );
}
