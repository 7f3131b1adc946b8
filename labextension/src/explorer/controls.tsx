import { useLayoutEffect, useRef } from "preact/hooks";
import type { Choice, Outline, Sizes, Slider, View } from "./protocol";

interface AxisProps {
  axis: Slider;
  size: number;
  steps: View["steps"][string];
  set: (size: number, typed?: boolean) => void;
}

function AcceptedTicks({ axis }: { axis: Slider }) {
  const path = axis.runs.map(([first, last]) => `M${first} 0H${last}V1H${first}Z`).join("");
  return (
    <svg class="vs-ticks" viewBox={`${axis.low} 0 ${axis.high - axis.low || 1} 1`} preserveAspectRatio="none">
      <title>{`Accepted sizes of ${axis.name}`}</title>
      <path d={path} />
    </svg>
  );
}

function AxisControl({ axis, size, steps: [previous, next], set }: AxisProps) {
  // Set only when the size changes, so that a reply from the kernel does not wipe what is being typed.
  const box = useRef<HTMLInputElement>(null);
  useLayoutEffect(() => {
    if (box.current) box.current.value = String(size);
  }, [size]);
  const step = (target: number | null, word: string, arrow: string) => (
    <button
      type="button"
      aria-label={`${word} accepted ${axis.name}`}
      title={`${word} accepted size: ${target ?? "none"}`}
      aria-disabled={target === null}
      onClick={() => target !== null && set(target)}
    >
      {arrow}
    </button>
  );
  const enter = (input: HTMLInputElement) => {
    if (Number.isSafeInteger(input.valueAsNumber) && input.valueAsNumber >= 1) set(input.valueAsNumber, true);
    else input.value = String(size);
  };
  return (
    <>
      <b class="vs-code">{axis.tied.join(" = ")}</b>
      <div class="vs-slider">
        <input
          type="range"
          aria-label={axis.name}
          min={Math.min(axis.low, size)}
          max={Math.max(axis.high, size)}
          value={size}
          onInput={(event) => set(event.currentTarget.valueAsNumber)}
        />
        <AcceptedTicks axis={axis} />
      </div>
      {step(previous, "Previous", "\u2039")}
      <input
        type="number"
        aria-label={axis.name}
        min={1}
        ref={box}
        onChange={(event) => enter(event.currentTarget)}
      />
      {step(next, "Next", "\u203a")}
    </>
  );
}

interface Props {
  plane: Outline["plane"];
  view: View;
  choice: Choice;
  move: (sizes: Sizes, locked?: boolean) => void;
}

export function Controls({ plane, view, choice, move }: Props) {
  const square = (size: number) => move(Object.fromEntries((plane ?? []).map((name) => [name, size])), true);
  // Whoever types a height and then a width means both.
  const set = (name: string, size: number, typed = false) =>
    choice.locked && plane?.includes(name) && !(typed && name === plane[1])
      ? square(size)
      : move({ [name]: size });
  return (
    <div class="vs-controls">
      {view.sliders
        .filter((axis) => axis.tied[0] === axis.name)
        .map((axis) => (
          <AxisControl
            key={axis.name}
            axis={axis}
            size={choice.sizes[axis.name]}
            steps={view.steps[axis.name]}
            set={(size, typed) => set(axis.name, size, typed)}
          />
        ))}
      {plane && (
        <label>
          <input
            type="checkbox"
            checked={choice.locked}
            onChange={() => (choice.locked ? move({}, false) : square(choice.sizes[plane[0]]))}
          />
          Keep {plane[0]} = {plane[1]}
        </label>
      )}
    </div>
  );
}
