// Runs the model beside the page, so that the page stays responsive.
import { load } from "./bdh.js";

let model;
let isStopping = false;

// Lets a message in. A timer would wait 4 ms.
const channel = new MessageChannel();
function breathe() {
  return new Promise((resolve) => {
    channel.port1.onmessage = resolve;
    channel.port2.postMessage(null);
  });
}

// A byte for each neuron: 0 where it is silent, and up to 255 for the layer's strongest.
function brightness(layer) {
  const bytes = new Uint8Array(layer.length);
  let most = 0;
  for (let index = 0; index < layer.length; index++) most = Math.max(most, layer[index]);
  for (let index = 0; index < layer.length; index++) {
    if (layer[index] > 0) bytes[index] = 1 + 254 * Math.sqrt(layer[index] / most);
  }
  return bytes;
}

async function generate({ prompt, options }) {
  isStopping = false;
  const ids = model.takesText
    ? prompt
    : prompt
        .split(/[\s,]+/)
        .filter(Boolean)
        .map(Number);
  const pieces = model.generate(ids, { ...options, window: model.context < Infinity });
  postMessage({ kind: "started", text: model.takesText ? prompt : model.decode(ids) });
  for (const { token, text, neurons } of pieces) {
    postMessage({
      kind: "piece",
      isNew: token !== null,
      text,
      neurons: neurons.map(brightness),
      time: performance.now(),
    });
    await breathe();
    if (isStopping) break;
  }
  postMessage({ kind: "ended", wasStopped: isStopping });
}

const report = (error) => postMessage({ kind: "failed", message: error.message });

onmessage = ({ data }) => {
  if (data.kind === "stop") isStopping = true;
  else generate(data).catch(report);
};

load(undefined, { onProgress: (done, total) => postMessage({ kind: "loading", done, total }) }).then(
  (loaded) => {
    const { layers, heads, latent, takesText } = (model = loaded);
    postMessage({ kind: "loaded", layers, heads, latent, takesText });
  },
  report,
);
