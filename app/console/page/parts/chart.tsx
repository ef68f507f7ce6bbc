import { useLayoutEffect, useRef } from 'preact/hooks';
import UPlot from 'uplot';

export interface Line {
  readonly label: string;
  /** The name of a CSS variable. */
  readonly colour: string;
  readonly values: readonly (number | undefined)[];
}

interface Props {
  readonly label: string;
  readonly times: readonly number[];
  readonly lines: readonly Line[];
  /** For amounts: the axis starts at zero, and the area is filled. */
  readonly fromZero?: boolean;
}

const height = 132;
const shortestSpanMs = 20_000;
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: 'medium', hourCycle: 'h23' });
const number = new Intl.NumberFormat(undefined, { maximumSignificantDigits: 5 });

function colour(name: string): string {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

/** A value with no neighbour has no line to show it. */
function lonePoints({ data }: UPlot, series: number): number[] {
  const values = Array.from(data[series] ?? []);
  const has = (index: number) => typeof values[index] === 'number';
  return [...values.keys()].filter((index) => has(index) && !has(index - 1) && !has(index + 1));
}

function options({ lines, fromZero }: Props, width: number): UPlot.Options {
  const axis = { stroke: () => colour('muted'), font: '11px system-ui, sans-serif', ticks: { show: false } };
  const newest = (values: ArrayLike<number | null | undefined> = []) =>
    Array.from(values).findLast((value) => typeof value === 'number');
  return {
    width,
    height,
    ms: 1,
    padding: [8, 22, 0, 0],
    cursor: { y: false, drag: { x: false } },
    scales: {
      x: { range: (_, first, last) => [Math.min(first, last - shortestSpanMs), last] },
      y: fromZero ? { range: (_, __, most) => [0, most * 1.1 || 1] } : {},
    },
    axes: [
      {
        ...axis,
        size: 22,
        space: 90,
        grid: { show: false },
        values: (_, times) => times.map((time) => clock.format(time)),
      },
      { ...axis, size: 46, space: 26, grid: { stroke: () => colour('line'), width: 1 } },
    ],
    series: [
      {},
      ...lines.map(
        (line): UPlot.Series => ({
          label: line.label,
          stroke: () => colour(line.colour),
          fill: fromZero ? () => `${colour(line.colour)}1c` : undefined,
          width: 1.5,
          points: { show: false, size: 4, fill: () => colour(line.colour), filter: lonePoints },
          // The legend shows what is under the pointer, or else the newest.
          value: (plot, value, series, index) => {
            const shown = index === null ? newest(plot.data[series]) : value;
            return typeof shown === 'number' ? number.format(shown) : '–';
          },
        }),
      ),
    ],
  };
}

export function Chart(props: Props) {
  const box = useRef<HTMLDivElement>(null);
  const plot = useRef<UPlot | undefined>(undefined);

  useLayoutEffect(() => {
    const element = box.current as HTMLDivElement;
    const made = new UPlot(options(props, element.clientWidth), [], element);
    plot.current = made;
    const resizing = new ResizeObserver(() => made.setSize({ width: element.clientWidth, height }));
    resizing.observe(element);
    const listening = new AbortController();
    addEventListener('theme', () => made.redraw(), listening);
    return () => {
      listening.abort();
      resizing.disconnect();
      made.destroy();
    };
  }, [props.lines.length]);

  useLayoutEffect(() => {
    plot.current?.setData([[...props.times], ...props.lines.map(({ values }) => values.map((value) => value ?? null))]);
  });

  return <div ref={box} class="chart" role="group" aria-label={props.label} />;
}
