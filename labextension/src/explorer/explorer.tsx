import { useMemo, useState } from "preact/hooks";
import { Controls } from "./controls";
import { Footprint } from "./footprint";
import { bytes, count } from "./format";
import { hidingStyle } from "./live";
import { SizeMap } from "./map";
import { Profile } from "./profile";
import type { Layer, Sizes, View } from "./protocol";
import type { Session } from "./session";
import { LayerTable } from "./table";
import { Verdict } from "./verdict";

/** In full, what a row may have to cut short. */
function Detail({ layer }: { layer?: Layer }) {
  if (!layer)
    return <p class="vs-detail vs-quiet">Click a layer for its receptive field, or a cost to sort by it.</p>;
  return (
    <p class="vs-detail vs-code">
      <b>{layer.name}</b> ({layer.kind}) gives {layer.formula}
      {layer.condition && ` and needs ${layer.condition}`}
    </p>
  );
}

interface ResultsProps {
  layers: Layer[];
  view: View;
  sought?: { layer: number };
  pick: (layer: number | null) => void;
  seek: (layer: number) => void;
}

function Results({ layers, view, sought, pick, seek }: ResultsProps) {
  const shared = { layers, seek, cutShort: view.status === "fails" };
  return (
    <div class="vs-results">
      <LayerTable layers={layers} view={view} sought={sought} pick={pick} />
      <Detail layer={layers[view.picked ?? view.blamed ?? -1]} />
      <div class="vs-profiles">
        <Profile title="All activations" values={view.bytes} format={bytes} {...shared} />
        <Profile title="Multiply-adds" values={view.multiplyAdds} format={count} {...shared} />
      </div>
    </div>
  );
}

export function Explorer({ session }: { session: Session }) {
  const { outline, view, choice, choose } = session;
  const [sought, setSought] = useState<{ layer: number }>();
  const pick = (picked: number | null) => choose({ picked });
  const seek = (layer: number) => {
    setSought({ layer });
    pick(layer);
  };
  // A drag redraws the controls at every step, and these only when the kernel has answered.
  const results = useMemo(
    () => outline && view && <Results layers={outline.layers} {...{ view, sought, pick, seek }} />,
    [outline, view, sought],
  );
  if (!outline || !view || !choice)
    return session.error ? (
      <p class="vs" role="alert">
        {session.error}
      </p>
    ) : null;

  const { plane } = outline;
  /** Axes that must be equal follow each other. The lock holds for as long as the plane's two are. */
  const move = (sizes: Sizes, locked = choice.locked) => {
    const next = { ...choice.sizes };
    for (const { name, tied } of view.sliders)
      for (const each of name in sizes ? tied : []) next[each] = sizes[name];
    choose({ sizes: next, locked: locked && !!plane && next[plane[0]] === next[plane[1]] });
  };

  return (
    <div class="vs vs-explorer" aria-busy={session.waiting}>
      <style>{hidingStyle(session.model)}</style>
      <Controls plane={plane} view={view} choice={choice} move={move} />
      <div class="vs-top">
        <div class="vs-left">
          <p class="vs-waiting">The kernel has not answered. What follows is for an earlier choice.</p>
          {session.error ? <p role="alert">{session.error}</p> : <Verdict view={view} jump={move} />}
        </div>
        {plane && view.map && <SizeMap plane={plane} map={view.map} sizes={choice.sizes} jump={move} />}
        <Footprint layers={outline.layers} view={view} seek={seek} />
      </div>
      {results}
    </div>
  );
}
