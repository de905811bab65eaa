// From logits to a token. With a seed it draws the numbers that Python does.

const FACTOR = 0x2360ed051fc65da44385df649fccf645n;
const folded = (word) => (word ^ (word >>> 16)) >>> 0;

function scrambler(key, factor) {
  return (word) => folded(Math.imul(word ^ key, (key = Math.imul(key, factor))));
}

// NumPy's default generator: PCG64, seeded through SeedSequence.
function generator(seed) {
  const scrambled = scrambler(0x43b0d7e5, 0x931e8875);
  const pool = [seed & 0xffffffffn, seed >> 32n, 0n, 0n].map((word) => scrambled(Number(word)));
  for (const from of pool.keys()) {
    for (const to of pool.keys()) {
      if (from !== to)
        pool[to] = folded(Math.imul(0xca01f9dd, pool[to]) - Math.imul(0x4973f715, scrambled(pool[from])));
    }
  }
  const words = [...pool, ...pool].map(scrambler(0x8b51f9dd, 0x58f38ded)).map(BigInt);
  const joined = (at) => (words[at + 1] << 96n) | (words[at] << 64n) | (words[at + 3] << 32n) | words[at + 2];
  const increment = 2n * joined(4) + 1n;
  let state = (increment + joined(0)) * FACTOR + increment;
  return () => {
    state = BigInt.asUintN(128, state * FACTOR + increment);
    const [bits, turn] = [BigInt.asUintN(64, state ^ (state >> 64n)), state >> 122n];
    return Number(BigInt.asUintN(64, (bits >> turn) | (bits << (64n - turn))) >> 11n) / 2 ** 53;
  };
}

export function demand(holds, name, value, wanted) {
  if (!holds) throw new RangeError(`${name}: got ${value}, needs ${wanted}`);
}

export function sampler({ temperature = 1, topK, topP = 1, minP = 0, seed }) {
  demand(
    Number.isFinite(temperature) && temperature >= 0,
    "temperature",
    temperature,
    "a finite number of at least 0",
  );
  demand(
    topK === undefined || (Number.isInteger(topK) && topK >= 1),
    "top-k",
    topK,
    "a whole number of at least 1",
  );
  for (const [name, share] of Object.entries({ "top-p": topP, "min-p": minP })) {
    demand(Number.isFinite(share) && share >= 0 && share <= 1, name, share, "a number from 0 to 1");
  }
  const isWhole = typeof seed === "bigint" || Number.isSafeInteger(seed);
  demand(
    seed === undefined || (isWhole && seed >= 0 && seed < 2n ** 64n),
    "seed",
    seed,
    "a whole number from 0 to 2^64 - 1",
  );
  const draw = seed === undefined ? Math.random : generator(BigInt(seed));

  return (logits) => {
    if (!logits.every(Number.isFinite)) throw new Error("the model's logits are not finite; check its decay");
    const most = logits.reduce((a, b) => Math.max(a, b));
    if (temperature === 0) return logits.indexOf(most);
    const odds = Float64Array.from(logits, (logit) => Math.exp((logit - most) / temperature));
    if (topK !== undefined || topP < 1) {
      const order = Array.from(logits.keys()).sort((a, b) => logits[b] - logits[a]);
      const total = order.slice(0, topK).reduce((sum, token) => sum + odds[token], 0);
      let [kept, sum] = [1, odds[order[0]]];
      while (kept < Math.min(topK ?? Infinity, order.length) && sum < topP * total)
        sum += odds[order[kept++]];
      for (const token of order.slice(kept)) odds[token] = 0;
    }
    let total = 0;
    const sums = odds.map((each) => (total += each < minP ? 0 : each));
    const drawn = draw();
    return sums.findIndex((sum) => sum / total > drawn);
  };
}
