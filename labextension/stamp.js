// Record which sources prebuilt/ was made from. A test compares the digests, so it needs no Node.
const { createHash } = require("node:crypto");
const { readFileSync, writeFileSync } = require("node:fs");

const digest = (name) => createHash("sha256").update(readFileSync(name, "utf8").replaceAll("\r\n", "\n")).digest("hex");
const digests = Object.fromEntries(["index.js", "package.json"].map((name) => [name, digest(name)]));
writeFileSync("prebuilt/sources.json", `${JSON.stringify(digests, null, 2)}\n`);
