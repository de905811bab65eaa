// The page's controls and pictures. worker.js runs the model.

const element = (id) => document.getElementById(id);
const [form, output, status, start, stop] = ["form", "output", "status", "start", "stop"].map(element);
const worker = new Worker(new URL("worker.js", import.meta.url), { type: "module" });
// The colours of a silent neuron, of the weakest that fires, and of the strongest.
const [SILENT, WEAK, STRONG] = [
  [16, 18, 28],
  [110, 40, 20],
  [255, 226, 130],
];
const PALETTE = new Uint32Array(
  Uint8Array.from({ length: 1024 }, (_, index) => {
    const [level, part] = [index >> 2, index & 3];
    return part === 3 ? 255 : level ? WEAK[part] + ((STRONG[part] - WEAK[part]) * level) / 255 : SILENT[part];
  }).buffer,
);

let pictures = [];
let latest = null;
let times = [];
let isLoaded = false;

function addPicture(layer, count) {
  const figure = element("layer").content.firstElementChild.cloneNode(true);
  const canvas = figure.querySelector("canvas");
  canvas.width = 2 ** Math.ceil(Math.log2(count) / 2);
  canvas.height = Math.ceil(count / canvas.width);
  canvas.setAttribute("aria-label", `The neurons of layer ${layer + 1}`);
  figure.querySelector(".name").textContent = `Layer ${layer + 1}`;
  element("layers").append(figure);
  const context = canvas.getContext("2d");
  return {
    context,
    image: context.createImageData(canvas.width, canvas.height),
    share: figure.querySelector(".share"),
  };
}

function draw() {
  latest.forEach((levels, layer) => {
    const { context, image, share } = pictures[layer];
    const pixels = new Uint32Array(image.data.buffer);
    let firing = 0;
    for (let index = 0; index < levels.length; index++) {
      pixels[index] = PALETTE[levels[index]];
      if (levels[index]) firing++;
    }
    context.putImageData(image, 0, 0);
    share.textContent = `${Math.round((100 * firing) / levels.length)}% fire`;
  });
  if (times.length > 1) {
    const rate = (1000 * (times.length - 1)) / (times.at(-1) - times[0]);
    element("rate").textContent = `${times.length} tokens, ${rate.toFixed(0)} a second`;
  }
  output.scrollTop = output.scrollHeight;
  latest = null;
}

// The focus goes from the button that is turned off to the other.
function setRunning(isRunning, message) {
  const [on, off] = isRunning ? [stop, start] : [start, stop];
  const hadFocus = document.activeElement === off;
  [on.disabled, off.disabled] = [!isLoaded, true];
  if (hadFocus) on.focus();
  status.textContent = message;
  status.className = "";
}

const handlers = {
  loading({ done, total }) {
    element("progress").value = done / total;
    element("rate").textContent = `${(done / 1e6).toFixed(1)} of ${(total / 1e6).toFixed(1)} MB`;
  },
  loaded({ layers, heads, latent, takesText }) {
    isLoaded = element("progress").hidden = true;
    element("rate").textContent = "";
    element("about").textContent =
      `${layers} layers of ${(heads * latent).toLocaleString("en")} neurons, running on this device.`;
    if (!takesText) element("prompt-name").textContent = "Prompt, as token ids with commas between";
    pictures = Array.from({ length: layers }, (_, layer) => addPicture(layer, heads * latent));
    setRunning(false, "Ready.");
  },
  started({ text }) {
    element("given").textContent = text;
    element("written").textContent = element("rate").textContent = "";
    times = [];
  },
  piece({ isNew, text, neurons, time }) {
    if (text) element("written").append(text);
    if (isNew && times.push(time) === 1) status.textContent = "Writing.";
    if (!latest) requestAnimationFrame(draw);
    latest = neurons;
  },
  ended: ({ wasStopped }) => setRunning(false, wasStopped ? "Stopped." : "Done."),
  failed({ message }) {
    element("progress").hidden = true;
    setRunning(false, message);
    status.className = "failed";
  },
};

worker.onmessage = ({ data }) => handlers[data.kind](data);
worker.onerror = () =>
  handlers.failed({ message: "The model's scripts cannot be loaded. Serve the whole folder over HTTP." });

form.addEventListener("submit", (event) => {
  event.preventDefault();
  if (start.disabled) return;
  const given = Array.from(form.querySelectorAll("input")).filter((input) => input.value !== "");
  const options = Object.fromEntries(given.map((input) => [input.name, input.valueAsNumber]));
  worker.postMessage({ kind: "generate", prompt: element("prompt").value, options });
  setRunning(true, "Reading the prompt.");
});
stop.addEventListener("click", () => worker.postMessage({ kind: "stop" }));
addEventListener("keydown", (event) => {
  if (event.key === "Escape") stop.click();
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
});
status.textContent = "Loading the model.";
