// Every word must match. `ns:NAME` matches that namespace's pods alone, and `key=value` a node's label exactly.
// terminal/search.py has the same rules.

import { nameOf, namespaceOf } from "./format.js";

const texts = new WeakMap();

export const wordsOf = (query) => query.toLowerCase().split(/\s+/).filter(Boolean);

export function podMatches({ workload, name }, words) {
  return words.every((word) => {
    const namespace = namespaceOf(workload);
    if (word.startsWith("ns:")) return namespace === word.slice(3);
    if (word.includes("/")) return `${workload} ${namespace}/${name}`.toLowerCase().includes(word);
    // By itself, `default` means the pool: nearly every node has a pod of that namespace.
    return `${namespace === "default" ? "" : namespace} ${nameOf(workload)} ${name}`.toLowerCase().includes(word);
  });
}

/** The words that the node does not match by itself, and that one of its pods therefore must. */
export function wordsForPods(card, words) {
  if (!words.length) return words;
  if (!texts.has(card)) {
    const own = [card.id, card.name, card.pool, card.zone, card.instanceType, card.capacityType, card.state];
    texts.set(card, [...own, ...card.labels].join(" ").toLowerCase());
  }
  return words.filter((word) => !(word.includes("=") ? hasLabel(card, word) : texts.get(card).includes(word)));
}

/** The key's domain may be left out, and so may the value. */
function hasLabel(card, word) {
  const labels = [...card.labels, ...card.otherLabels].map((label) => `/${label.toLowerCase()}`);
  return labels.some((label) => (word.endsWith("=") ? label.includes(word) : label.endsWith(`/${word}`)));
}

export function cardMatches(card, words) {
  const rest = wordsForPods(card, words);
  return !rest.length || card.pods.some((pod) => podMatches(pod, rest));
}
