// Bundle src/ into the Python package. With --check it only says whether those files are current.
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { basename } from "node:path";
import { build } from "esbuild";

const OUT = "../ptc_notebook/views/static";
const { dependencies } = JSON.parse(readFileSync("package.json", "utf8"));

/** A bundle travels inside exported pages, so it carries the licence of each package in it. */
function licences(inputs) {
  const names = Object.keys(inputs).map((path) => path.match(/node_modules\/((?:@[^/]+\/)?[^/]+)/)?.[1]);
  const holders = new Map();
  for (const name of new Set(names.filter(Boolean).sort())) {
    const { license, version } = JSON.parse(readFileSync(`node_modules/${name}/package.json`, "utf8"));
    if (license !== "MIT" || dependencies[name] !== version) {
      throw new Error(
        `${name} ${version} (${license}) is bundled, so it must be MIT and pinned in package.json.`,
      );
    }
    const text = readFileSync(`node_modules/${name}/LICENSE`, "utf8").trim();
    holders.set(text, [...(holders.get(text) ?? []), `${name} ${version}`]);
  }
  return [...holders].map(([text, packages]) => `/*! ${packages.join(", ")}\n\n${text}\n*/\n`).join("");
}

const { outputFiles, metafile } = await build({
  entryPoints: ["src/explorer.tsx", "src/explorer.css", "src/editor.ts"],
  outdir: OUT,
  bundle: true,
  minify: true,
  format: "esm",
  target: ["es2022", "chrome111", "firefox113", "safari16.2"],
  metafile: true,
  write: false,
});

for (const file of outputFiles) {
  const path = `${OUT}/${basename(file.path)}`;
  const text = file.text + licences(metafile.outputs[path].inputs);
  if (!process.argv.includes("--check")) {
    writeFileSync(path, text);
  } else if (!existsSync(path) || readFileSync(path, "utf8") !== text) {
    console.error(`${path} is out of date. Run \`npm run build\` in frontend/, and commit it.`);
    process.exitCode = 1;
  }
}
