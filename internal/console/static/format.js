// Turns numbers and times into short text.

const whole = new Intl.NumberFormat('en');
const short = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });

export const count = (n) => whole.format(n);

export const compact = (n) => short.format(n);

export const plural = (n, noun, nouns = `${noun}s`) => `${count(n)} ${n === 1 ? noun : nouns}`;

export const rate = (n) => `${compact(n < 10 ? Math.round(n * 10) / 10 : Math.round(n))}/s`;

export function bytes(n) {
  const power = Math.min(3, Math.floor(Math.log2(Math.max(1, n)) / 10));
  return `${Number((n / 1024 ** power).toFixed(1))} ${['B', 'KiB', 'MiB', 'GiB'][power]}`;
}

export function duration(ms) {
  for (const [unit, size] of [['d', 86_400_000], ['h', 3_600_000], ['min', 60_000]]) {
    if (ms >= 2 * size || ms === size) return `${Math.floor(ms / size)} ${unit}`;
  }
  return ms < 1000 ? `${Math.round(ms)} ms` : `${Math.floor(ms / 1000)} s`;
}

export const clock = (at) => new Date(at).toLocaleTimeString([], { hourCycle: 'h23' });

export function moment(at) {
  return new Date(at).toLocaleString([], { dateStyle: 'medium', timeStyle: 'long', hourCycle: 'h23' });
}

export const units = { d: 86_400_000, h: 3_600_000, min: 60_000, s: 1000, ms: 1 };

// unitOf returns the largest unit of which a period is a whole number.
export const unitOf = (ms) => Object.keys(units).find((unit) => ms % units[unit] === 0) ?? 'ms';

// period writes a setting exactly, where duration would round it.
const period = (ms) => `${count(ms / units[unitOf(ms)])} ${unitOf(ms)}`;

// limit writes a rate exactly, as in "500 per s" or "100 per 150 s". Per is in milliseconds.
export const limit = ({ rate, per }) => `${count(rate)} per ${period(per).replace(/^1 /, '')}`;
