// Lists as people type them: names between commas, and arcs or tiers between arrows.

const SEPARATOR = /^\s*(,|-+>|→|$)\s*/;
const QUOTED = /^["“](.*?)["”](?=\s*(,|-+>|→|$))/;
const PLAIN = /^.*?(?=\s*(,|-+>|→|$))/;

/** `a, b -> c` is [[a, b], [c]]. A name with a comma stays whole if it is `known`, or in quotes. */
export function groupsIn(text, known) {
  const groups = [[]];
  for (let rest = text.trim(); rest;) {
    const fitting = known.filter((name) => rest.startsWith(name) && SEPARATOR.test(rest.slice(name.length)));
    const longest = fitting.toSorted((a, b) => b.length - a.length)[0];
    const [taken, quoted] = longest ? [longest] : (rest.match(QUOTED) ?? [rest.match(PLAIN)[0]]);
    if (taken) groups.at(-1).push(quoted ?? taken);
    const [skipped, separator] = rest.slice(taken.length).match(SEPARATOR);
    if (![",", ""].includes(separator)) groups.push([]);
    rest = rest.slice(taken.length + skipped.length);
  }
  return groups;
}

/** `a -> b -> c, a -> c` is three arcs. */
export function arcsIn(text, known) {
  const groups = groupsIn(text, known);
  const arrowsBeside = (at) => (at > 0) + (at < groups.length - 1);
  if (groups.some((group, at) => group.length === 0 || group.length > arrowsBeside(at)))
    throw new Error("Write each arc with both of its ends, as in: a -> b, a -> c");
  return groups.slice(1).map((group, at) => [groups[at].at(-1), group[0]]);
}

export function tiersIn(text, known) {
  const groups = groupsIn(text, known);
  if (groups.length < 2 || groups.some((group) => group.length === 0))
    throw new Error("Put an arrow between one tier and the next, as in: a, b -> c -> d");
  return groups;
}
