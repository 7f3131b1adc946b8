import { useState } from "preact/hooks";
import { Controls } from "./controls";
import { bytes, count } from "./format";
import { SizeMap } from "./map";
import { Profile } from "./profile";
import type { Sizes } from "./protocol";
import type { Session } from "./session";
import { LayerTable } from "./table";
import { Verdict } from "./verdict";

export function Explorer({ session }: { session: Session }) {
  const { outline, view, choice, choose } = session;
  const [picked, setPicked] = useState<{ layer: number }>();
  if (!outline || !view || !choice)
    return session.error ? (
      <p class="vs" role="alert">
        {session.error}
      </p>
    ) : null;

  const { plane, layers } = outline;
  const jump = (sizes: Sizes) => {
    const next = { ...choice.sizes, ...sizes };
    choose({ sizes: next, locked: choice.locked && !!plane && next[plane[0]] === next[plane[1]] });
  };
  const pick = (layer: number) => setPicked({ layer });

  return (
    <div class="vs vs-explorer" aria-busy={session.waiting}>
      <style>{`.${outline.snapshot} { display: none }`}</style>
      <div class="vs-top">
        <div class="vs-left">
          <Controls outline={outline} choice={choice} steps={view.steps} choose={choose} />
          {session.error ? <p role="alert">{session.error}</p> : <Verdict view={view} jump={jump} />}
        </div>
        {plane && view.map && <SizeMap plane={plane} map={view.map} sizes={choice.sizes} jump={jump} />}
      </div>
      <div class="vs-results">
        <LayerTable layers={layers} view={view} picked={picked} />
        <div class="vs-profiles">
          <Profile title="Activation memory" layers={layers} values={view.bytes} format={bytes} pick={pick} />
          <Profile
            title="Multiply-adds"
            layers={layers}
            values={view.multiplyAdds}
            format={count}
            pick={pick}
          />
        </div>
      </div>
    </div>
  );
}
