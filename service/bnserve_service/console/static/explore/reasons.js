// The predicted state of the node that is asked about, how sure its probability is, and each finding's part.

import { post } from "../api.js";
import { barOf, probabilityOf } from "./bars.js";

export const LEVEL = 0.9;

/**
 * Gives the bar that the answer speaks for, and the weights for it, largest first. For the model's own target
 * it also gives the case's rarity and the `predicted` class.
 */
export function reasonsFor(model, path, theCase, chosen, likeliest, posterior) {
  if (isExplained(model, theCase) && !model.numeric_target) return explained(model, path, theCase, chosen);
  return leavingEachOut(path, theCase, chosen ?? likeliest, posterior);
}

/** Whether the API's `explain` takes the case. */
export function isExplained(model, { about, evidence, nodes }) {
  return about === model.target && [...evidence.keys()].every((name) => !nodes.get(name).hidden);
}

/** Of an explanation, the parts of the findings in the row. */
export function partsOf({ weights, contribution_error: error, rarity }, row) {
  const own = weights
    .filter(({ feature }) => Object.hasOwn(row, feature))
    .map(({ feature, weight, contribution }) => ({ feature, weight: contribution ?? weight }));
  return { weights: largestFirst(own), addUp: error !== null, rarity };
}

/** Each state's credible interval, or null if the model has none to give for this case. */
export async function intervalsFor(model, path, theCase) {
  if (!model.has_counts || model.numeric_target) return null;
  const { about } = theCase;
  const asked = { evidence: theCase.row(), targets: [about], interval: LEVEL };
  const answer = await post(path("query"), asked).catch((error) => {
    if (error.status !== 413) throw error; // past a limit, the probability itself is still worth showing
  });
  return answer?.intervals[about] ?? null;
}

/** The API's explanation knows the model's costs, so its class is the one that scoring would give. */
async function explained(model, path, theCase, chosen) {
  const [row, node] = [theCase.row(), theCase.nodes.get(model.target)];
  const label = chosen && model.classes[node.states.indexOf(chosen.value)];
  const answer = await post(path("explain"), { row, label });
  const predicted = barOf(node, node.states[model.classes.indexOf(answer.predicted)]);
  return { choice: chosen ?? predicted, predicted, ...partsOf(answer, row) };
}

async function leavingEachOut(path, theCase, choice, posterior) {
  const [{ about }, names] = [theCase, [...theCase.evidence.keys()]];
  const cases = names.map((name) => ({ evidence: theCase.row(name) }));
  const { answers } = await post(path("query"), { cases, targets: [about] });
  const logOdds = (distribution) => {
    const probability = Math.min(probabilityOf(choice, distribution), 1 - 1e-13);
    return Math.log(Math.max(probability, 1e-13) / (1 - probability));
  };
  const weights = names.map((feature, at) => ({
    feature,
    weight: logOdds(posterior) - logOdds(answers[at].posteriors[about]),
  }));
  return { choice, weights: largestFirst(weights) };
}

export function largestFirst(weights) {
  return weights.toSorted((a, b) => Math.abs(b.weight) - Math.abs(a.weight));
}
