// Highlight a %%ptc_js cell as JavaScript, and the prompt of any other of our cell magics as plain text.
// The wheel installs prebuilt/. After an edit, run `npm install && npm run build` here, and commit that folder.
import { Language, StreamLanguage } from "@codemirror/language";
import { Compartment, EditorState, Prec } from "@codemirror/state";
import {
  EditorExtensionRegistry,
  IEditorExtensionRegistry,
  IEditorLanguageRegistry,
} from "@jupyterlab/codemirror";
import { Parser } from "@lezer/common";

const MAGIC = /^\s*%%ptc_(\w+)/;
const HEAD = 200;
const UNCHANGED = [];

const prompt = StreamLanguage.define({
  startState: () => ({ sawMagic: false }),
  token(stream, state) {
    const isMagic = !state.sawMagic && MAGIC.test(stream.string);
    state.sawMagic ||= isMagic;
    stream.skipToEnd();
    return isMagic ? "comment" : null;
  },
  languageData: { closeBrackets: { brackets: [] } },
});

/** Parse a cell as if its magic's line were a comment, so that the flags cannot disturb the program. */
class AfterMagic extends Parser {
  constructor(inner) {
    super();
    this.inner = inner;
  }

  createParse(input, fragments, ranges) {
    const text = input.read(0, input.length).replace("%%", "//");
    return this.inner.startParse(text, fragments, ranges);
  }
}

export default {
  id: "ptc-notebook:highlighting",
  description: "Highlights the cells of ptc_notebook's magics.",
  autoStart: true,
  requires: [IEditorExtensionRegistry, IEditorLanguageRegistry],
  async activate(_, extensions, languages) {
    const javascript = (await languages.getLanguage("text/javascript")).support.language;
    const program = new Language(javascript.data, new AfterMagic(javascript.parser), [], "javascript");
    const chosen = new Compartment();
    const languageOf = (source) => {
      const magic = source.match(MAGIC)?.[1];
      // The body of %%ptc_tool is Python, as the notebook's own language is.
      return !magic || magic === "tool" ? UNCHANGED : magic === "js" ? program : prompt;
    };
    const followFirstLine = EditorState.transactionExtender.of(({ docChanged, newDoc, startState }) => {
      if (!docChanged) return null;
      const wanted = languageOf(newDoc.sliceString(0, HEAD));
      return wanted === chosen.get(startState) ? null : { effects: chosen.reconfigure(wanted) };
    });
    extensions.addExtension({
      name: "ptc-notebook:highlighting",
      factory({ inline, model: { sharedModel } }) {
        if (!inline || sharedModel.cell_type === "markdown") return null;
        const first = Prec.highest(chosen.of(languageOf(sharedModel.getSource())));
        return EditorExtensionRegistry.createImmutableExtension([first, followFirstLine]);
      },
    });
  },
};
