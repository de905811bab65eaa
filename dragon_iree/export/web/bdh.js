// The model, for a page, a worker or Node. bdh.d.ts describes it.
import { aligned, Module } from "./module.js";
import { demand, sampler } from "./sampler.js";

const LAST_POSITION = 2 ** 31 - 1;
const newDecoder = () => new TextDecoder("utf-8", { ignoreBOM: true });

// Gives a function that passes text on, but holds back what may be the start of a stop string.
function stopper(stops) {
  let held = "";
  return (more, isLast) => {
    const text = held + more;
    const places = stops.map((stop) => text.indexOf(stop)).filter((place) => place >= 0);
    if (places.length) return { text: text.slice(0, Math.min(...places)), hasStopped: true };
    let cut = isLast ? text.length : 0;
    while (cut < text.length && !stops.some((stop) => stop.startsWith(text.slice(cut)))) cut++;
    held = text.slice(cut);
    return { text: text.slice(0, cut), hasStopped: false };
  };
}

function checkedIds(tokens, vocabulary) {
  const ids = Array.from(tokens);
  const wrong = ids.findIndex((id) => !(Number.isInteger(id) && id >= 0 && id < vocabulary));
  demand(wrong < 0, "tokens", ids[wrong], `ids from 0 to ${vocabulary - 1}`);
  demand(ids.length, "tokens", "none", "at least one");
  return ids;
}

class Stream {
  #module;
  #spare;
  #address;
  // The inputs after the tokens: the position, each rho, and any scale.
  #parts = [];
  #bytes = 0;
  neurons = [];

  constructor(module, spare) {
    const { tensors, inputs } = module.tables.entries.decode;
    for (const tensor of tensors.slice(1, inputs)) {
      this.#parts.push({ ...tensor, offset: this.#bytes });
      this.#bytes += aligned(tensor.elements * (tensor.dtype === "bf16" ? 2 : 4));
    }
    [this.#module, this.#spare] = [module, spare];
    this.#address = spare.pop() ?? module.allocate(this.#bytes);
    this.reset();
  }

  #view(Type, offset, length) {
    if (this.#address === null) throw new Error("this stream is closed");
    return this.#module.view(Type, this.#address + offset, length);
  }

  get position() {
    return this.#view(Int32Array, 0, 1)[0];
  }

  reset() {
    const last = this.#parts.at(-1);
    this.#view(Uint8Array, 0, this.#bytes).fill(0);
    if (last.name === "scale") this.#view(Float32Array, last.offset, last.elements).fill(1);
    this.neurons = [];
  }

  fork() {
    const twin = new Stream(this.#module, this.#spare);
    twin.#view(Uint8Array, 0, this.#bytes).set(this.#view(Uint8Array, 0, this.#bytes));
    twin.neurons = this.neurons;
    return twin;
  }

  close() {
    if (this.#address !== null) this.#spare.push(this.#address);
    this.#address = null;
  }

  // A token at a time: without wider vectors, that is as fast as the dense prefill.
  feed(tokens) {
    const { vocabulary, window, layers } = this.#module.tables.model;
    const [ids, end] = [checkedIds(tokens, vocabulary), window || LAST_POSITION];
    demand(
      this.position + ids.length <= end,
      "tokens",
      `${this.position + ids.length} in all`,
      `at most ${end}`,
    );
    const placed = [undefined, ...this.#parts.map((part) => this.#address + part.offset)];
    let results;
    for (const id of ids) {
      results = this.#module.run("decode", 1, 1, placed, { tokens: Int32Array.of(id) });
      for (const { name, offset, elements } of this.#parts) {
        const result = results[name];
        if (result.byteOffset !== this.#address + offset)
          this.#view(result.constructor, offset, elements).set(result);
      }
    }
    this.neurons = Array.from({ length: layers }, (_, layer) => results[`a.${layer}`].slice());
    return results.logits.slice();
  }
}

class Model {
  #facts;
  #spare = [];
  #ids;

  constructor(module) {
    const { model, heads, latent } = module.tables;
    this.#facts = model;
    Object.assign(this, { module, heads, latent, layers: model.layers, vocabulary: model.vocabulary });
    this.context = Math.min(model.context || Infinity, model.window || Infinity);
    this.takesText = model.first_byte >= 0 || Boolean(model.has_characters);
  }

  // The weights end with where each token's UTF-8 starts, and then that UTF-8.
  #bytesOf(token) {
    if (!(token >= 0 && token < this.vocabulary)) return new Uint8Array();
    const table = this.module.weights + this.#facts.text_offset;
    const [start, end] = this.module.view(Uint32Array, table + 4 * token, 2);
    return this.module.view(Uint8Array, table + start, end - start);
  }

  decode(tokens) {
    const decoder = newDecoder();
    return (
      Array.from(tokens, (token) => decoder.decode(this.#bytesOf(token), { stream: true })).join("") +
      decoder.decode()
    );
  }

  encode(text) {
    const { first_byte: firstByte, unknown } = this.#facts;
    if (!this.takesText)
      throw new Error("prompt: this model's tokens are neither bytes nor characters, so it takes ids");
    const isText = typeof text === "string";
    if (firstByte >= 0)
      return Array.from(isText ? new TextEncoder().encode(text) : text, (byte) => byte + firstByte);
    this.#ids ??= new Map(
      Array.from({ length: this.vocabulary }, (_, id) => [id === unknown ? "" : this.decode([id]), id]),
    );
    const whole = isText
      ? text.replace(/^\ufeff/, "")
      : new TextDecoder("utf-8", { fatal: true }).decode(text);
    return Array.from(whole, (character) => {
      const id = this.#ids.get(character) ?? unknown;
      if (id < 0)
        throw new RangeError(
          `text: has ${JSON.stringify(character)}, which is not among the model's characters`,
        );
      return id;
    });
  }

  stream() {
    return new Stream(this.module, this.#spare);
  }

  // It checks its arguments at once, and computes as it is read.
  generate(prompt, { maxTokens = 256, stop = [], window = false, ...sampling } = {}) {
    const ids = checkedIds(typeof prompt === "string" ? this.encode(prompt) : prompt, this.vocabulary);
    const [stops, all, most] = [[stop].flat(), ids.length + maxTokens - 1, this.#facts.window || Infinity];
    demand(
      Number.isInteger(maxTokens) && maxTokens >= 0,
      "max-tokens",
      maxTokens,
      "a whole number of at least 0",
    );
    demand(
      stops.every((each) => each && typeof each === "string"),
      "stop",
      JSON.stringify(stop),
      "strings that are not empty",
    );
    demand(!window || this.context < Infinity, "window", "no context", "an export with --context");
    demand(
      window || !maxTokens || all <= most,
      "tokens",
      `${all} in all`,
      `at most the attention's ${most}, or a window`,
    );
    return this.#pieces(ids, maxTokens, window ? this.context : Infinity, sampler(sampling), stopper(stops));
  }

  *#pieces(ids, left, context, sample, pass) {
    const [stream, decoder] = [this.stream(), newDecoder()];
    // The prompt may end within a character.
    for (const id of ids) decoder.decode(this.#bytesOf(id), { stream: true });
    try {
      while (left) {
        if (ids.length > context) {
          ids = ids.slice(-Math.floor(context / 2));
          stream.reset();
        }
        const logits = stream.feed([ids[stream.position]]);
        const { neurons, position } = stream;
        if (position < ids.length) {
          yield { token: null, text: "", neurons, position };
          continue;
        }
        const token = sample(logits);
        const hasEnded = token === this.#facts.end;
        const isLast = !--left || hasEnded;
        const { text, hasStopped } = pass(
          decoder.decode(this.#bytesOf(hasEnded ? -1 : token), { stream: !isLast }),
          isLast,
        );
        ids.push(token);
        yield { token: hasEnded ? null : token, text, neurons, position };
        if (hasEnded || hasStopped) break;
      }
    } finally {
      stream.close();
    }
  }
}

export async function load(folder, options) {
  return new Model(await Module.load(folder, options));
}
