// Three of the ten min-entropy estimators of NIST SP 800-90B, section 6.3, for samples that are each 0 or 1.
// Each gives bits a sample. The full assessment is the least of all ten, so it is never above these.

/** The upper end of the 99% confidence interval of a share of `trials`. */
function upperBound(share: number, trials: number): number {
  return Math.min(1, share + 2.5758293035489 * Math.sqrt((share * (1 - share)) / (trials - 1)));
}

const bitsOf = (chance: number): number => Math.log2(1 / chance);

/** Section 6.3.1: finds bias. */
export function mostCommonValue(samples: Uint8Array): number {
  const ones = samples.reduce((sum, sample) => sum + sample, 0) / samples.length;
  return bitsOf(upperBound(Math.max(ones, 1 - ones), samples.length));
}

/** Section 6.3.3: finds dependence on the sample before, by the likeliest sequence of 128. */
export function markov(samples: Uint8Array): number {
  const steps = (from: number, to: number): number =>
    samples.reduce((sum, sample, index) => sum + Number(sample === to && samples[index - 1] === from), 0);
  const costsFrom = (from: number): [stay: number, leave: number] => {
    const [stays, leaves] = [steps(from, from), steps(from, 1 - from)];
    const all = Math.max(1, stays + leaves);
    return [bitsOf(stays / all), bitsOf(leaves / all)];
  };
  const [[stay0, leave0], [stay1, leave1]] = [costsFrom(0), costsFrom(1)];
  const ones = samples.reduce((sum, sample) => sum + sample, 0) / samples.length;
  const fromStart = (chance: number, stay: number, leave: number, stayThere: number, back: number): number =>
    bitsOf(chance) + Math.min(127 * stay, 64 * leave + 63 * back, leave + 126 * stayThere);
  const least = Math.min(
    fromStart(1 - ones, stay0, leave0, stay1, leave1),
    fromStart(ones, stay1, leave1, stay0, leave0),
  );
  return Math.min(1, least / 128);
}

/** The greatest chance of a right guess at which `guesses` of them would, 99 times in 100, hold no run of `run`. */
function chanceFromRun(run: number, guesses: number): number {
  let [low, high] = [0, 1];
  for (let step = 0; step < 50; step++) {
    const chance = (low + high) / 2;
    let root = 1;
    for (let turn = 0; turn < 64; turn++) root = 1 + (1 - chance) * chance ** run * root ** (run + 1);
    const noRun = (1 - chance * root) / ((run + 1 - run * root) * (1 - chance)) / root ** (guesses + 1);
    if (noRun > 0.99) low = chance;
    else high = chance;
  }
  return low;
}

/** Section 6.3.8: finds a period, as in a ring that has no jitter, by guessing with the best of 128 lags so far. */
export function lagPrediction(samples: Uint8Array): number {
  const lags = 128;
  const scores = new Uint32Array(lags + 1);
  let [best, bestScore, right, run, longest] = [1, 0, 0, 0, 0];
  for (let index = 1; index < samples.length; index++) {
    const sample = samples[index];
    run = sample === samples[index - best] ? run + 1 : 0;
    right += Number(run > 0);
    longest = Math.max(longest, run);
    for (let lag = 1; lag <= lags && lag <= index; lag++) {
      const hit = Number(sample === samples[index - lag]);
      const score = (scores[lag] ?? 0) + hit;
      scores[lag] = score;
      if (score >= bestScore && hit) [best, bestScore] = [lag, score];
    }
  }
  const guesses = samples.length - 1;
  const overall = right === 0 ? 1 - 0.01 ** (1 / guesses) : upperBound(right / guesses, guesses);
  return bitsOf(Math.max(0.5, overall, chanceFromRun(longest + 1, guesses)));
}
