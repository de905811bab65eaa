import type { LoadOptions, Module } from "./module.js";

/** `folder` is a URL, taken from this file's own folder. By default it is that one. */
export function load(folder?: string | URL, options?: LoadOptions): Promise<Model>;

/** The options of `dragon-iree generate`. */
export interface GenerateOptions {
  maxTokens?: number;
  temperature?: number;
  topK?: number;
  topP?: number;
  minP?: number;
  stop?: string | string[];
  seed?: number | bigint;
  window?: boolean;
}

export interface Piece {
  /** Null while the model reads a prompt, and for its end token. */
  token: number | null;
  /** Empty within a character, and within what may be a stop string. */
  text: string;
  neurons: Float32Array[];
  /** How many tokens its stream has had. */
  position: number;
}

/** What the model remembers of one row of tokens. */
export interface Stream {
  readonly position: number;
  /** For each layer, `a` [H,N] on the last token. A neuron fires where it is above 0. */
  readonly neurons: Float32Array[];
  /** Gives the logits of the token after the last. */
  feed(tokens: ArrayLike<number>): Float32Array;
  fork(): Stream;
  reset(): void;
  /** Leaves its memory to a later stream. */
  close(): void;
}

export interface Model {
  readonly module: Module;
  readonly layers: number;
  readonly heads: number;
  readonly latent: number;
  readonly vocabulary: number;
  /** How many tokens it was trained on, or Infinity if that is not known. */
  readonly context: number;
  /** Whether its tokens are bytes or characters. Otherwise `encode` throws, and a prompt must be ids. */
  readonly takesText: boolean;
  encode(text: string | Uint8Array): number[];
  decode(tokens: ArrayLike<number>): string;
  stream(): Stream;
  /** Each piece takes one step of the model, so a caller can stop after any. */
  generate(prompt: string | ArrayLike<number>, options?: GenerateOptions): Generator<Piece, void>;
}
