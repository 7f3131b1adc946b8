import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import type { Axis, Choice, Outline, View } from "./protocol";

interface AxisProps {
  axis: Axis;
  size: number;
  steps: View["steps"][string];
  set: (size: number) => void;
}

function AcceptedTicks({ axis }: { axis: Axis }) {
  const path = useMemo(
    () => axis.runs.map(([first, last]) => `M${first} 0H${last}V1H${first}Z`).join(""),
    [axis],
  );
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
    if (Number.isSafeInteger(input.valueAsNumber) && input.valueAsNumber >= 1) set(input.valueAsNumber);
    else input.value = String(size);
  };
  return (
    <>
      <b class="vs-code">{axis.name}</b>
      <div class="vs-slider">
        <input
          type="range"
          aria-label={axis.name}
          min={axis.low}
          max={axis.high}
          value={size}
          onInput={(event) => enter(event.currentTarget)}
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
  outline: Outline;
  choice: Choice;
  steps: View["steps"];
  choose: (choice: Choice) => void;
}

export function Controls({ outline: { axes, plane }, choice, steps, choose }: Props) {
  const set = (name: string, size: number, locked: boolean) => {
    const moved = locked && plane?.includes(name) ? plane : [name];
    choose({ sizes: { ...choice.sizes, ...Object.fromEntries(moved.map((axis) => [axis, size])) }, locked });
  };
  return (
    <div class="vs-controls">
      {axes.map((axis) => (
        <AxisControl
          key={axis.name}
          axis={axis}
          size={choice.sizes[axis.name]}
          steps={steps[axis.name]}
          set={(size) => set(axis.name, size, choice.locked)}
        />
      ))}
      {plane && (
        <label>
          <input
            type="checkbox"
            checked={choice.locked}
            onChange={(event) => set(plane[0], choice.sizes[plane[0]], event.currentTarget.checked)}
          />
          Keep {plane[0]} = {plane[1]}
        </label>
      )}
    </div>
  );
}
