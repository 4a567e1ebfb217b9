// Figures as people read them, in the same forms as `swing status`.

const PREFIXES = [[1e9, "G"], [1e6, "M"], [1e3, "k"]];

export function number(value) {
  const [scale, prefix] = PREFIXES.find(([scale]) => Math.abs(value) >= scale * 0.9995) ?? [1, ""];
  const size = Math.abs(value / scale);
  const decimals = [10, 1, 0.01, 0].findIndex((least) => size >= least);
  return Number((value / scale).toFixed(decimals)) + prefix;
}

export const count = (value) => value.toLocaleString("en");
export const percent = (share) => `${Math.round(share * 100)}%`;
export const millis = (ms) => (ms < 999.5 ? `${number(ms)} ms` : `${number(ms / 1e3)} s`);
export const bytes = (value) => number(value).replace(/[kMG]?$/, " $&B");
export const rate = (run, value) => (run.tuples === "frames" ? `${number(value)} FPS` : `${number(value)}/s`);
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const plural = (amount, noun) => `${amount} ${noun}${amount === 1 ? "" : "s"}`;
export const shorten = (text, most) => ([...text].length > most ? `${[...text].slice(0, most - 1).join("")}…` : text);
export const sum = (values) => values.reduce((total, value) => total + value, 0);

export function clock(seconds) {
  const [hours, minutes, rest] = [seconds / 3600, (seconds / 60) % 60, seconds % 60].map(Math.floor);
  const padded = (part) => String(part).padStart(2, "0");
  return hours > 0 ? `${hours}:${padded(minutes)}:${padded(rest)}` : `${minutes}:${padded(rest)}`;
}
