// Numbers as people read them. What is not known is a dash, never a zero.

const known = (write) => (value) => (value == null ? "–" : write(value));
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const count = known((value) => (value < 1e7 ? whole : compact).format(value));
export const percent = known((share) => `${(100 * share).toFixed(1)}%`);
export const probability = (share) => (share > 0.9995 ? ">99.9%" : share < 0.0005 ? "<0.1%" : percent(share));
export const decimal = known((value) => value.toFixed(3));
export const rate = known((value) => (value > 0 && value < 10 ? value.toFixed(1) : count(value)));
export const clock = (seconds) => new Date(1000 * seconds).toLocaleTimeString("en-GB");
export const shorten = (text, width) => (text.length > width ? `${text.slice(0, width - 1)}…` : text);

/** Enough digits to tell apart values that differ by `step`. */
export function precise(value, step) {
  const digits = Math.ceil(Math.log10(Math.abs(value) / step)) + 2;
  return String(Number(value.toPrecision(Math.min(15, Math.max(3, digits || 3)))));
}

export function ago(seconds) {
  const [unit, size] = [
    ["days", 86400],
    ["h", 3600],
    ["min", 60],
  ].find(([, size]) => seconds >= 2 * size) ?? ["s", 1];
  return seconds < 2 ? "just now" : `${Math.round(seconds / size)} ${unit} ago`;
}
