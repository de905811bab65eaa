// Runs an export's entry points by their schedule, on its WebAssembly kernels. It knows no op.
// tables.json has the tables of the C library, whose internal.h says how to read them.

const ALIGNMENT = 64;
const PAGE = 65536;
const MOST_ROWS = 2 ** 26;
const ARRAYS = { f32: Float32Array, i32: Int32Array, f16: Uint16Array, bf16: Uint16Array };
const OPERATIONS = {
  add: (a, b) => a + b,
  sub: (a, b) => a - b,
  mul: (a, b) => a * b,
  div: (a, b) => a / b,
  rem: (a, b) => a % b,
  min: (a, b) => (a < b ? a : b),
  max: (a, b) => (a > b ? a : b),
  and: (a, b) => a & b,
  or: (a, b) => a | b,
  xor: (a, b) => a ^ b,
  shl: (a, b) => a << b,
  shr: (a, b) => a >> b,
  eq: (a, b) => BigInt(a === b),
  ne: (a, b) => BigInt(a !== b),
  lt: (a, b) => BigInt(a < b),
  le: (a, b) => BigInt(a <= b),
  gt: (a, b) => BigInt(a > b),
  ge: (a, b) => BigInt(a >= b),
  align: (a, b) => ((a + b - 1n) / b) * b,
  select: (a, b, c) => (a ? b : c),
};
// In 32-bit words, by version 6 of IREE's executable library ABI: the fields of its table of kernels,
const LIBRARY = { count: 3, kernels: 4, names: 8 };
// and where a launch has its empty environment, its state, its workgroup's, and then its arguments.
const LAUNCH = { environment: 0, state: 32, workgroup: 48, arguments: 64, words: 1024 };

export const aligned = (bytes) => Math.ceil(bytes / ALIGNMENT) * ALIGNMENT;

function crc32(bytes) {
  const table = Int32Array.from({ length: 256 }, (_, rest) => {
    for (let bit = 0; bit < 8; bit++) rest = (rest >>> 1) ^ (rest & 1 ? 0xedb88320 : 0);
    return rest;
  });
  let crc = -1;
  for (let index = 0; index < bytes.length; index++) crc = table[(crc ^ bytes[index]) & 255] ^ (crc >>> 8);
  return ~crc >>> 0;
}

async function* chunksOf(url) {
  if (url.protocol === "file:") return yield* (await import("node:fs")).createReadStream(url);
  const response = await fetch(url).catch((cause) => {
    throw new Error(`${url}: cannot be fetched`, { cause });
  });
  if (!response.ok) throw new Error(`${url}: the server answered ${response.status}`);
  for (let reader = response.body.getReader(), part; !(part = await reader.read()).done;) yield part.value;
}

async function readInto(target, url, crc, count) {
  let done = 0;
  for await (const chunk of chunksOf(url)) {
    if ((done += chunk.length) > target.length) break;
    target.set(chunk, done - chunk.length);
    count(chunk.length);
  }
  if (done !== target.length || crc32(target) !== crc) {
    throw new Error(`${url}: is cut short, damaged or of another export`);
  }
}

export class Module {
  #kernels;
  #memory;
  #end;
  #launch;
  #numbers;
  #work = { address: 0, bytes: 0 };

  static async load(folder = new URL(".", import.meta.url), { onProgress } = {}) {
    const base = new URL(String(folder).replace(/\/?$/, "/"), import.meta.url);
    const parts = [];
    for await (const chunk of chunksOf(new URL("tables.json", base))) parts.push(chunk);
    const tables = await new Response(new Blob(parts)).json().catch((cause) => {
      throw new Error(`${base}tables.json: is cut short, or is no JSON`, { cause });
    });
    const { "kernels.wasm": code, "weights.bin": weights } = tables.files;
    let done = 0;
    const count = (bytes) => onProgress?.((done += bytes), code.bytes + weights.bytes);
    const binary = new Uint8Array(code.bytes);
    await readInto(binary, new URL("kernels.wasm", base), code.crc, count);
    if (!WebAssembly.validate(binary)) throw new Error("this browser has no WebAssembly SIMD; update it");
    const module = new Module(tables, (await WebAssembly.instantiate(binary)).instance.exports);
    await readInto(
      module.view(Uint8Array, module.weights, weights.bytes),
      new URL("weights.bin", base),
      weights.crc,
      count,
    );
    return module;
  }

  constructor(tables, exports) {
    this.tables = tables;
    this.#numbers = tables.numbers.map(BigInt);
    this.#memory = exports.memory;
    this.#end = aligned(exports.__heap_base.value);
    this.#launch = this.allocate(4 * LAUNCH.words);
    this.weights = this.allocate(tables.files["weights.bin"].bytes);

    const library = this.view(Uint32Array, exports[tables.query](6, 0), LIBRARY.names + 1);
    const [pointers, names] = [LIBRARY.kernels, LIBRARY.names].map((field) =>
      this.view(Uint32Array, library[field], library[LIBRARY.count]),
    );
    const named = Array.from(names, (address) => {
      const rest = this.view(Uint8Array, address);
      return new TextDecoder().decode(rest.subarray(0, rest.indexOf(0)));
    });
    this.#kernels = tables.kernels.map((name) =>
      exports.__indirect_function_table.get(pointers[named.indexOf(name)]),
    );
  }

  // A view lasts until the memory next grows.
  view(Type, address, length) {
    return new Type(this.#memory.buffer, address, length);
  }

  // WebAssembly's memory never shrinks, so this is for good.
  allocate(bytes) {
    const address = this.#end;
    try {
      this.#memory.grow(Math.max(Math.ceil((address + bytes - this.#memory.buffer.byteLength) / PAGE), 0));
    } catch (cause) {
      throw new RangeError(`there is no room for ${bytes} more bytes`, { cause });
    }
    this.#end += aligned(bytes);
    return address;
  }

  // `placed` has the address of any tensor that has one. Returns a view of each tensor, until the next run.
  run(name, batch, time, placed, inputs) {
    const entry = this.tables.entries[name];
    const lengths = entry.tensors.map((each) => each.elements * batch ** each.batches * time ** each.times);
    const results = entry.tensors.slice(entry.inputs);
    const values = [batch, time, ...results.map((each) => each.in_place)].map(BigInt);
    const value = (operand) => (operand < 0 ? this.#numbers[-1 - operand] : values[operand]);
    for (const [operation, ...operands] of entry.steps)
      values.push(OPERATIONS[operation](...operands.map(value)));
    entry.tensors.slice(0, entry.inputs).forEach(({ name, dtype }, index) => {
      const [given, Type] = [inputs[name], ARRAYS[dtype]];
      if (placed[index] === undefined && !(given instanceof Type && given.length === lengths[index])) {
        throw new TypeError(`${name}: needs a ${Type.name} of ${lengths[index]} elements`);
      }
    });

    let bytes = aligned(Number(value(entry.scratch)));
    const offsets = entry.tensors.map((each, index) => {
      const offset = bytes;
      if (!each.in_place && placed[index] === undefined)
        bytes += aligned(lengths[index] * ARRAYS[each.dtype].BYTES_PER_ELEMENT);
      return offset;
    });
    if (bytes > this.#work.bytes) {
      // It is extended where it is the last that was allocated.
      if (this.#work.address + this.#work.bytes === this.#end) this.allocate(bytes - this.#work.bytes);
      else this.#work.address = this.allocate(bytes);
      this.#work.bytes = bytes;
    }
    const addressOf = (index) => placed[index] ?? this.#work.address + offsets[index];
    const addresses = entry.tensors.map((each, index) => addressOf(each.in_place ? each.input : index));
    const views = entry.tensors.map((each, index) =>
      this.view(ARRAYS[each.dtype], addresses[index], lengths[index]),
    );
    for (let index = 0; index < entry.inputs; index++) {
      if (placed[index] === undefined) views[index].set(inputs[entry.tensors[index].name]);
    }
    this.#execute(entry.commands, [...addresses, this.#work.address, this.weights], value);
    return Object.fromEntries(results.map((each, index) => [each.name, views[entry.inputs + index]]));
  }

  call(name, inputs, { batch = 1, time = 1 } = {}) {
    if (!Object.hasOwn(this.tables.entries, name)) {
      throw new RangeError(`${name}: is none of ${Object.keys(this.tables.entries).join(", ")}`);
    }
    if (
      ![batch, time].every((size) => Number.isInteger(size) && size >= 1) ||
      batch * time * this.tables.heads > MOST_ROWS
    ) {
      throw new RangeError(`batch and time: need to be at least 1, and B * H * T at most ${MOST_ROWS}`);
    }
    const results = Object.entries(this.run(name, batch, time, [], inputs));
    return Object.fromEntries(results.map(([result, view]) => [result, view.slice()]));
  }

  #execute(commands, buffers, value) {
    const size = (operand) => Number(value(operand));
    const memory = this.view(Uint8Array, 0);
    for (const [kind, ...words] of commands) {
      const place = (at) => buffers[words[at]] + size(words[at + 1]);
      if (kind === "copy") {
        memory.copyWithin(place(2), place(0), place(0) + size(words[4]));
      } else if (kind === "fill") {
        const Type = { 1: Uint8Array, 2: Uint16Array, 4: Uint32Array }[words[4]];
        this.view(Type, place(0), size(words[2]) / words[4]).fill(size(words[3]));
      } else {
        const bindings = Array.from({ length: words[4] }, (_, index) => place(6 + 2 * index));
        const constants = words
          .slice(6 + 2 * words[4])
          .map((each) => Number(BigInt.asUintN(32, value(each))));
        this.#dispatch(this.#kernels[words[0]], words.slice(1, 4).map(size), bindings, constants);
      }
    }
  }

  #dispatch(kernel, [across, down, deep], bindings, constants) {
    const words = this.view(Uint32Array, this.#launch, LAUNCH.words);
    const address = (word) => this.#launch + 4 * word;
    const counts = [1 | (constants.length << 16), across, down, deep | (1 << 16) | (bindings.length << 24)];
    words.set(
      [1, 1, ...counts, address(LAUNCH.arguments), address(LAUNCH.arguments + constants.length)],
      LAUNCH.state,
    );
    words.set([...constants, ...bindings], LAUNCH.arguments);
    for (let index = 0; index < across * down * deep; index++) {
      words[LAUNCH.workgroup] = index % across;
      words[LAUNCH.workgroup + 1] = Math.floor(index / across) % down;
      words[LAUNCH.workgroup + 2] = index / (across * down);
      kernel(address(LAUNCH.environment), address(LAUNCH.state), address(LAUNCH.workgroup));
    }
  }
}
