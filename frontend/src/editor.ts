// The editor is a bundle of its own, which the explorer loads only when a program can be edited.
import { autocompletion, closeBrackets, closeBracketsKeymap } from "@codemirror/autocomplete";
import { defaultKeymap, history, historyKeymap } from "@codemirror/commands";
import { javascriptLanguage, localCompletionSource } from "@codemirror/lang-javascript";
import { bracketMatching, HighlightStyle, indentOnInput, syntaxHighlighting } from "@codemirror/language";
import { Annotation, StateEffect, StateField } from "@codemirror/state";
import {
  Decoration,
  EditorView,
  highlightActiveLine,
  keymap,
  lineNumbers,
  tooltips,
  WidgetType,
} from "@codemirror/view";
import { tags } from "@lezer/highlight";
import { completeFrom } from "./completion";
import type { Tool } from "./model";

export interface LineNotes {
  number: number;
  mark: string | null;
  beside: HTMLElement | undefined;
  below: HTMLElement | undefined;
}

type Anchored = LineNotes & { at: number };

export type Editor = ReturnType<typeof createEditor>;
export type EditorModule = { createEditor: typeof createEditor };

class Note extends WidgetType {
  constructor(private readonly element: HTMLElement) {
    super();
  }

  override eq(other: Note): boolean {
    return other.element === this.element;
  }

  toDOM(): HTMLElement {
    return this.element;
  }
}

const fromOutside = Annotation.define<boolean>();
const setNotes = StateEffect.define<Anchored[]>();
/** A note is tied to the start of its line, so that Enter at the line's end leaves it in place. */
const notes = StateField.define<Anchored[]>({
  create: () => [],
  update: (all, { effects, changes }) =>
    effects.find((effect) => effect.is(setNotes))?.value ??
    all.map((note) => ({ ...note, at: changes.mapPos(note.at, 1) })),
});
const decorations = EditorView.decorations.compute([notes], (state) => {
  const ranges = state.field(notes).flatMap(({ at, mark, beside, below }) => {
    const { from, to } = state.doc.lineAt(at);
    return [
      mark ? Decoration.line({ class: `ptc-marked ptc-${mark}` }).range(from) : [],
      beside ? Decoration.widget({ widget: new Note(beside), side: 1 }).range(to) : [],
      below ? Decoration.widget({ widget: new Note(below), side: 2 }).range(to) : [],
    ].flat();
  });
  return Decoration.set(ranges, true);
});
const colours = HighlightStyle.define([
  { tag: tags.comment, class: "ptc-ink ptc-grey" },
  { tag: [tags.keyword, tags.bool, tags.null], class: "ptc-ink ptc-purple" },
  { tag: tags.function(tags.propertyName), class: "ptc-ink ptc-blue" },
  { tag: [tags.string, tags.regexp], class: "ptc-ink ptc-green" },
  { tag: tags.number, class: "ptc-ink ptc-amber" },
]);

export function createEditor(
  parent: HTMLElement,
  code: string,
  tools: Tool[],
  onChange: (code: string) => void,
) {
  const view = new EditorView({
    parent,
    doc: code,
    extensions: [
      lineNumbers(),
      history(),
      indentOnInput(),
      bracketMatching(),
      closeBrackets(),
      highlightActiveLine(),
      javascriptLanguage,
      syntaxHighlighting(colours),
      autocompletion({ override: [completeFrom(tools), localsExceptAfterDot], icons: false }),
      tooltips({ position: "absolute" }),
      // Tab is left to the browser, so that the keyboard can leave the editor.
      keymap.of([...closeBracketsKeymap, ...defaultKeymap, ...historyKeymap]),
      notes,
      decorations,
      EditorView.lineWrapping,
      EditorView.contentAttributes.of({ "aria-label": "Program code", tabindex: "0" }),
      EditorView.updateListener.of(({ docChanged, transactions, state }) => {
        if (docChanged && !transactions[0]?.annotation(fromOutside)) onChange(state.doc.toString());
      }),
    ],
  });
  return {
    destroy: () => view.destroy(),
    setCode(text: string) {
      if (view.state.toText(text).eq(view.state.doc)) return;
      const changes = { from: 0, to: view.state.doc.length, insert: text };
      view.dispatch({ changes, annotations: fromOutside.of(true) });
    },
    annotate(lines: LineNotes[]) {
      const { doc } = view.state;
      const kept = lines.filter(({ number }) => number <= doc.lines);
      view.dispatch({
        effects: setNotes.of(kept.map((note) => ({ ...note, at: doc.line(note.number).from }))),
      });
    },
    /** Select the line that had this number when it was annotated, wherever edits have moved it. */
    reveal(number: number) {
      const line = view.state.doc.lineAt(
        view.state.field(notes).find((note) => note.number === number)?.at ?? 0,
      );
      view.dispatch({ selection: { anchor: line.from }, scrollIntoView: true });
      view.focus();
    },
  };
}

const localsExceptAfterDot: typeof localCompletionSource = (context) =>
  context.matchBefore(/\.[\w$]*/) ? null : localCompletionSource(context);
