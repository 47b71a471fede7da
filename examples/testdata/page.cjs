// Usage: page.cjs PAGE WASM_EXEC FOLDER.
// Runs the page's script with no screen and no delays, and writes what its policy did to FOLDER/played.json.
const fs = require("fs"), path = require("path"), vm = require("vm");
const [page, glue, folder] = process.argv.slice(2);
const steps = [];
let refusal, load;

require(glue);
globalThis.setTimeout = callback => setImmediate(callback);
globalThis.fetch = async name => new Response(fs.readFileSync(path.join(folder, name)), {headers: {"Content-Type": "application/wasm"}});
const element = {
  getContext: () => new Proxy({}, {get: () => () => {}}),
  set textContent(caption) {
    if (caption === "Step 500" || !caption.startsWith("Step") || steps.length > 5000) {
      fs.writeFileSync(path.join(folder, "played.json"), JSON.stringify({caption, refusal, steps}));
      process.exit();
    }
  },
};
globalThis.document = {querySelector: () => element};

function recorded(file) {
  const policy = load(file);
  refusal = policy.act([0, "far", 0, 0]).message;
  return {...policy, act: obs => steps[steps.push({obs, action: policy.act(obs)}) - 1].action};
}
Object.defineProperty(globalThis, "loadPolicy", {set: fromGo => load = fromGo, get: () => recorded});
vm.runInThisContext(fs.readFileSync(page, "utf8").match(/<script>(.*)<\/script>/s)[1]);
