import { Prec, type Range, type Text } from "@codemirror/state";
import { Decoration, type DecorationSet, EditorView } from "@codemirror/view";
import type { JupyterFrontEndPlugin } from "@jupyterlab/application";
import { EditorExtensionRegistry, IEditorExtensionRegistry } from "@jupyterlab/codemirror";

/** A pattern whose named groups are the kinds of token. The first kind that matches wins. */
function tokens(kinds: Record<string, RegExp>): RegExp {
  const groups = Object.entries(kinds).map(([kind, pattern]) => `(?<${kind}>${pattern.source})`);
  return new RegExp(groups.join("|"), "g");
}

const STRING = /"[^"]*"|'[^']*'/;
export const MAGIC = /^%%varshape(?!\S)/;
const MAGIC_LINE = tokens({ keyword: MAGIC, string: STRING, name: /(?<=\s)--[\w-]+/ });
const SPEC_LINE = tokens({
  string: STRING,
  comment: /#.*/,
  keyword: /^\s*(?:where|preprocess|postprocess|keep|adapt)(?=\s)|->/,
  varying: /\b\w+\?|\?|\bNone\b/,
  name: /\b[A-Za-z]\w*(?=\()|[\w./-]+(?=\s*:)/,
  number: /\b\d+(?:\.\d+)?\b/,
});

function decorate(cell: Text): DecorationSet {
  if (!MAGIC.test(cell.line(1).text)) return Decoration.none;
  const marks: Range<Decoration>[] = [];
  for (let number = 1; number <= cell.lines; number++) {
    const line = cell.line(number);
    marks.push(Decoration.line({ class: "vs-spec" }).range(line.from));
    for (const match of line.text.matchAll(number === 1 ? MAGIC_LINE : SPEC_LINE)) {
      const kind = Object.entries(match.groups ?? {}).find(([, text]) => text)?.[0];
      const start = line.from + match.index;
      marks.push(Decoration.mark({ class: `vs-token-${kind}` }).range(start, start + match[0].length));
    }
  }
  return Decoration.set(marks, true);
}

export const highlighting: JupyterFrontEndPlugin<void> = {
  id: "jupyter-varshape:highlighting",
  description: "Highlights %%varshape cells.",
  autoStart: true,
  requires: [IEditorExtensionRegistry],
  activate(_app, registry: IEditorExtensionRegistry) {
    const extension = Prec.highest(EditorView.decorations.compute(["doc"], (state) => decorate(state.doc)));
    registry.addExtension({
      name: "jupyter-varshape:highlighting",
      factory: () => EditorExtensionRegistry.createImmutableExtension(extension),
    });
  },
};
