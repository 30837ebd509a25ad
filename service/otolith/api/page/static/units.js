// Numbers as people read them.

export const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

export const hertz = (hz) => (hz >= 1000 ? `${+(hz / 1000).toFixed(3)} kHz` : `${+hz.toFixed(1)} Hz`);

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export const utc = (time) => `${time.slice(0, 19).replace("T", " ")} UTC`;

export function clock(seconds, decimals = 1) {
  const rounded = +seconds.toFixed(decimals);
  const [hours, minutes] = [Math.floor(rounded / 3600), Math.floor(rounded / 60) % 60];
  const rest = (rounded % 60).toFixed(decimals).padStart(decimals ? decimals + 3 : 2, "0");
  return hours ? `${hours}:${String(minutes).padStart(2, "0")}:${rest}` : `${minutes}:${rest}`;
}
