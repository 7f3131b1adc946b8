import { useMemo, useState } from "preact/hooks";
import { Controls } from "./controls";
import { bytes, count } from "./format";
import { SizeMap } from "./map";
import { Profile } from "./profile";
import type { Layer, Sizes, View } from "./protocol";
import type { Session } from "./session";
import { LayerTable } from "./table";
import { Verdict } from "./verdict";

function Results({ layers, view }: { layers: Layer[]; view: View }) {
  const [picked, setPicked] = useState<{ layer: number }>();
  const pick = (layer: number) => setPicked({ layer });
  return (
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
  );
}

export function Explorer({ session }: { session: Session }) {
  const { outline, view, choice, choose } = session;
  // A drag redraws the controls at every step, and these only when the kernel has answered.
  const results = useMemo(
    () => outline && view && <Results layers={outline.layers} view={view} />,
    [outline, view],
  );
  if (!outline || !view || !choice)
    return session.error ? (
      <p class="vs" role="alert">
        {session.error}
      </p>
    ) : null;

  const { plane } = outline;
  const jump = (sizes: Sizes) => {
    const next = { ...choice.sizes, ...sizes };
    choose({ sizes: next, locked: choice.locked && !!plane && next[plane[0]] === next[plane[1]] });
  };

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
      {results}
    </div>
  );
}
