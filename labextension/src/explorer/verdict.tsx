import { useRef } from "preact/hooks";
import type { Sizes, Status, View } from "./protocol";

export const SIGNS: Record<Status, string> = { ok: "\u2713", suspect: "!", fails: "\u2715", unknown: "?" };

export function Verdict({ view, jump }: { view: View; jump: (sizes: Sizes) => void }) {
  const differs = (name: string) => view.nearest.some((sizes) => sizes[name] !== view.sizes[name]);
  const label = (sizes: Sizes) =>
    Object.entries(sizes)
      .filter(([name]) => differs(name))
      .map(([name, size]) => `${name} = ${size}`)
      .join(", ");
  const status = useRef<HTMLParagraphElement>(null);
  const go = (sizes: Sizes) => {
    status.current?.focus({ preventScroll: true }); // the button is about to go
    jump(sizes);
  };
  return (
    <div class={`vs-verdict vs-${view.status}`}>
      <p role="status" ref={status} tabindex={-1}>
        <span class="vs-sign">{SIGNS[view.status]}</span> {view.headline}
      </p>
      {view.explanation
        .split("\n")
        .map((line, index) =>
          line.startsWith(" ") ? <pre key={index}>{line}</pre> : <div key={index}>{line}</div>,
        )}
      {view.nearest.length > 0 && (
        <p class="vs-nearest">
          Go to
          {view.nearest.map((sizes) => (
            <button type="button" key={label(sizes)} onClick={() => go(sizes)}>
              {label(sizes)}
            </button>
          ))}
        </p>
      )}
    </div>
  );
}
