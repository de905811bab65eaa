/** Dense and row-major. A Uint16Array holds the bits of f16 or bf16. */
export type Tensor = Float32Array | Int32Array | Uint16Array;

export interface LoadOptions {
  /** Gets the bytes that have come, and how many there are. */
  onProgress?: (done: number, total: number) => void;
}

/** The entry points of an export. */
export class Module {
  private constructor();
  /** `folder` is a URL, taken from this file's own folder. By default it is that one. */
  static load(folder?: string | URL, options?: LoadOptions): Promise<Module>;
  /** Takes the inputs by name, and gives the results by name. B and T are 1 by default. */
  call(
    entry: string,
    inputs: Record<string, Tensor>,
    sizes?: { batch?: number; time?: number },
  ): Record<string, Tensor>;
}
