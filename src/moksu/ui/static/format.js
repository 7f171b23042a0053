const HOURS_A_MONTH = 730;
const whole = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const brief = new Intl.NumberFormat("en-US", { maximumFractionDigits: 2 });
const times = new Intl.DateTimeFormat(undefined, { hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
const days = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });

let sign = "$";

/** Relative prices are no money. */
export const showRelativePrices = (relative) => (sign = relative ? "¤" : "$");
export const number = (amount) => whole.format(amount);
export const count = (amount, noun) => `${number(amount)} ${noun}${amount === 1 ? "" : "s"}`;
export const percent = (fraction) => `${Math.round(100 * fraction)}%`;
export const share = (gauge, part = "requested") => (gauge.allocatable ? gauge[part] / gauge.allocatable : 0);
export const cores = (millicores) => brief.format(millicores / 1000);
export const gibibytes = (bytes) => brief.format(bytes / 2 ** 30);
export const monthly = (hourly) => `${sign}${number(Math.abs(hourly) * HOURS_A_MONTH)}`;
export const change = (hourly) => `${hourly < 0 ? "−" : "+"}${monthly(hourly)}/mo`;
export const hourly = (price) => `${sign}${price.toFixed(price < 10 ? 3 : 2)}`;
export const clock = (seconds) => (Date.now() / 1000 - seconds < 86400 ? times : days).format(1000 * seconds);
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const words = (slug) => sentence(slug.replaceAll("-", " ")).replace("Pdb", "Disruption budget (PDB)");
export const namespaceOf = (workload) => workload.slice(0, workload.indexOf("/"));
export const nameOf = (workload) => workload.slice(workload.indexOf("/") + 1);

export function duration(seconds) {
  for (const [unit, size] of [["d", 86400], ["h", 3600], ["min", 60]]) {
    if (seconds >= 2 * size) return `${Math.floor(seconds / size)} ${unit}`;
  }
  return `${Math.max(0, Math.round(seconds))} s`;
}
