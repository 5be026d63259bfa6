// Lets pytest drive VS Code's own test client: a JSON line in is a request, and a JSON line out its result.
const readline = require("node:readline");
const { DebugClient } = require("@vscode/debugadapter-testsupport");

const PATIENCE = 120_000;

async function main(executable) {
  const client = new DebugClient(executable, "dap", "shapestep", undefined, true);
  let output = "";
  client.on("output", (event) => (output += event.body.output));
  await client.start();
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const { requests, until } = JSON.parse(line);
    const event = until && client.waitForEvent(until, PATIENCE);
    event?.catch(() => {}); // A refused request causes no event.
    output = "";
    try {
      let response;
      for (const [command, args] of requests) response = await client.customRequest(command, args);
      console.log(JSON.stringify({ body: until ? (await event).body : response.body, output }));
    } catch (error) {
      console.log(JSON.stringify({ refusal: error.message }));
    }
  }
  await client.stop();
  process.exit(0);
}

main(process.argv[2]);
