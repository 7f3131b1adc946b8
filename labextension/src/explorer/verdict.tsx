import type { Sizes, Status, View } from "./protocol";

export const SIGNS: Record<Status, string> = { ok: "\u2713", suspect: "!", fails: "\u2715", unknown: "?" };

export function Verdict({ view, jump }: { view: View; jump: (sizes: Sizes) => void }) {
  const differs = (name: string) => view.nearest.some((sizes) => sizes[name] !== view.sizes[name]);
  const label = (sizes: Sizes) =>
    Object.entries(sizes)
      .filter(([name]) => differs(name))
      .map(([name, size]) => `${name} = ${size}`)
      .join(", ");
  return (
    <div class={`vs-verdict vs-${view.status}`}>
      <p role="status">
        <span class="vs-sign">{SIGNS[view.status]}</span> {view.headline}
      </p>
      {view.nearest.length > 0 && (
        <p class="vs-nearest">
          Go to
          {view.nearest.map((sizes) => (
            <button type="button" key={label(sizes)} onClick={() => jump(sizes)}>
              {label(sizes)}
            </button>
          ))}
        </p>
      )}
      {view.explanation && <pre>{view.explanation}</pre>}
    </div>
  );
}
