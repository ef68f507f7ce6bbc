const clockOf = (options: Intl.DateTimeFormatOptions) =>
  new Intl.DateTimeFormat(undefined, {
    hour: '2-digit',
    minute: '2-digit',
    second: '2-digit',
    hourCycle: 'h23',
    ...options,
  });
const clocks = { plain: clockOf({}), exact: clockOf({ fractionalSecondDigits: 3 }) };
const day = new Intl.DateTimeFormat(undefined, { month: 'short', day: 'numeric' });

/** The time of day, after its date unless that is today. */
export function timeOf(time: number, precision: keyof typeof clocks = 'plain'): string {
  const isToday = new Date(time).toDateString() === new Date().toDateString();
  const clock = clocks[precision].format(time);
  return isToday ? clock : `${day.format(time)} ${clock}`;
}

const age = /^(\d{1,6})([smhd])$/;
const unitMs: Record<string, number> = { s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };
const localTime = /^(\d{4}-\d\d-\d\d)?[ T]?(?:(\d\d?:\d\d)(:\d\d)?(\.\d{3})?)?$/;

/** When a moment of the API's is: an age, milliseconds since 1970, or ISO 8601. */
export function msOf(moment: string): number {
  const [, amount, unit = ''] = age.exec(moment) ?? [];
  if (amount) return Date.now() - Number(amount) * (unitMs[unit] as number);
  return /^\d+$/.test(moment) ? Number(moment) : Date.parse(moment);
}

const local = (time: number) => new Date(time - new Date(time).getTimezoneOffset() * 60_000).toISOString();

/** A moment of the API's, as a person would type it: an age, or the local time. */
export function typedMoment(moment = ''): string {
  const time = msOf(moment);
  if (age.test(moment) || !(time >= 0 && time < Date.UTC(9999, 0))) return moment;
  return local(time)
    .replace('T', ' ')
    .replace(/(\.000)?Z$/, '');
}

/** The reverse. As the `end` of a period, a day or a minute counts whole. It throws if the text is no moment. */
export function momentOf(typed: string, { end = false } = {}): string {
  if (typed === 'now') return '';
  if (typed === '' || age.test(typed)) return typed;
  const [fits, date = local(Date.now()).slice(0, 10), minute, second, millisecond] = localTime.exec(typed) ?? [];
  const [lastMinute, lastSecond, lastMillisecond] = end ? ['23:59', ':59', '.999'] : ['00:00', ':00', '.000'];
  const whole = `${date}T${minute?.padStart(5, '0') ?? lastMinute}${second ?? lastSecond}${millisecond ?? lastMillisecond}`;
  const time = Date.parse(fits ? whole : /^\d{4}-.*T.*(Z|[+-]\d\d:\d\d)$/.test(typed) ? typed : '');
  // The 31st of a short month parses too, as a day of the next.
  if (time >= 0 && (!fits || local(time).startsWith(date))) return new Date(time).toISOString();
  throw new Error(
    `“${typed}” is not a time. Write one such as 2026-01-31 09:00, 09:00:30, or an age such as 15m, 2h or 7d.`,
  );
}
