// The known models and efforts, and slips in a model's name.

export const ALIASES = ["fable", "haiku", "opus", "sonnet"];
export const EFFORTS = ["low", "medium", "high", "xhigh", "max"];

/**
 * The known model of which this looks like a slip, or null.
 * `likely_meant` in swarm_wire/agent_inference.py has the same rule.
 */
export function likelyMeant(model) {
  const typed = model.toLowerCase();
  const alias = typed.match(/^([^[]+)(\[.*)?$/);
  const full = typed.match(/^([a-z]+)-([a-z]+)(-.*)$/);
  let meant = alias ? (nearest(alias[1], ALIASES) ?? alias[1]) + (alias[2] ?? "") : typed;
  if (full) {
    const [maker, family] = [nearest(full[1], ["claude"]), nearest(full[2], ALIASES)];
    meant = maker && family ? `${maker}-${family}${full[3]}` : typed;
  }
  return meant === typed ? null : meant;
}

function nearest(word, known) {
  return known.find((name) => isWithin(name.length > 5 ? 2 : 1, word, name));
}

function isWithin(slips, one, other) {
  while (one && one[0] === other[0]) [one, other] = [one.slice(1), other.slice(1)];
  if (one === other || !slips) return one === other;
  const without = (ours, theirs) => isWithin(slips - 1, one.slice(ours), other.slice(theirs));
  const swapped = one[0] === other[1] && one[1] === other[0];
  return without(1, 0) || without(0, 1) || without(1, 1) || (swapped && without(2, 2));
}
