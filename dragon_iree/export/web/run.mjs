// `dragon-iree generate` in Node.
import process from "node:process";
import { buffer } from "node:stream/consumers";
import { parseArgs } from "node:util";

import { load } from "./bdh.js";

const USAGE = `usage: node run.mjs [options]
  --prompt TEXT   the text to go on from; by default standard input
  --ids 1,2,3     or its ids, for a model whose tokens are neither bytes nor characters
  --max-tokens N, --temperature X, --top-k N, --top-p X, --min-p X, --stop TEXT, --seed N, --window
                  as for dragon-iree generate
  --device cpu, --threads 1
                  WebAssembly runs on one thread of the CPU`;
const WITH_VALUES = "prompt ids max-tokens temperature top-k top-p min-p seed device threads".split(" ");

function numberOf(flag, text) {
  if (text === undefined) return undefined;
  if (!text.trim() || Number.isNaN(Number(text))) throw new Error(`--${flag}: got '${text}', needs a number`);
  return flag === "seed" && /^\d+$/.test(text) ? BigInt(text) : Number(text);
}

async function main() {
  const options = Object.fromEntries(WITH_VALUES.map((flag) => [flag, { type: "string" }]));
  Object.assign(options, {
    stop: { type: "string", multiple: true },
    window: { type: "boolean" },
    help: { type: "boolean" },
  });
  const { values } = parseArgs({ options });
  const number = (flag) => numberOf(flag, values[flag]);
  if (values.help) return console.log(USAGE);
  if (!["cpu", "auto"].includes(values.device ?? "cpu"))
    throw new Error("--device: an export runs only on the cpu");
  if ((number("threads") ?? 1) !== 1) throw new Error("--threads: WebAssembly runs on one thread here");
  if (values.ids !== undefined && values.prompt !== undefined)
    throw new Error("--ids: does not go with --prompt");
  if ((values.ids ?? values.prompt) === undefined && process.stdin.isTTY) {
    throw new Error("prompt: is missing; pass --prompt, or pipe the text in");
  }

  const model = await load();
  const given = values.ids?.split(",").map((id) => numberOf("ids", id));
  const prompt = given ? model.decode(given) : (values.prompt ?? (await buffer(process.stdin)));
  const maxTokens = number("max-tokens");
  const pieces = model.generate(given ?? model.encode(prompt), {
    maxTokens,
    temperature: number("temperature"),
    topK: number("top-k"),
    topP: number("top-p"),
    minP: number("min-p"),
    seed: number("seed"),
    stop: values.stop,
    window: values.window,
  });
  const write = (text) => new Promise((resolve) => process.stdout.write(text, resolve));
  const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
  await write(typeof prompt === "string" ? prompt : decoder.decode(prompt, { stream: maxTokens !== 0 }));

  const times = [performance.now()];
  for (const { token, text, position } of pieces) {
    if (position === model.context + 1) {
      console.error(
        `the text is past the ${model.context} tokens that the model was trained on, and will degrade; generate with --window`,
      );
    }
    await write(text);
    if (token !== null) times.push(performance.now());
  }
  if (times.length < 2) return;
  const rate = (1000 * (times.length - 2)) / (times.at(-1) - times[1]);
  const then = times.length > 2 ? `, then ${rate.toFixed(1)} tokens per second` : "";
  console.error(`\nthe prompt took ${((times[1] - times[0]) / 1000).toFixed(3)} s${then} on WebAssembly`);
}

function fail(error) {
  if (error.code !== "EPIPE") console.error(`bdh: ${error.message.split("\n")[0]}`);
  process.exit(1);
}

process.stdout.on("error", fail);
main().catch(fail);
