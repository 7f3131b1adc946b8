function scaled(value: number, units: string[]): string {
  let rest = value;
  let unit = 0;
  for (; rest >= 999.5 && unit < units.length - 1; unit++) rest /= 1000;
  return `${Number(rest.toPrecision(3))} ${units[unit]}`.trim();
}

export const count = (value: number) => scaled(value, ["", "k", "M", "G", "T", "P"]);
export const bytes = (value: number) => scaled(value, ["B", "kB", "MB", "GB", "TB", "PB"]);

export function sum(values: (number | null)[]): number {
  return values.reduce<number>((total, value) => total + (value ?? 0), 0);
}
