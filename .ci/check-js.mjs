// Lints JavaScript with Biome, and type-checks its source as `tsc --checkJs --strict` does.
// The files that biome.json leaves out are older than both checks. They are exempt until they are rewritten,
// which tsc's command line cannot express, since it checks whatever a file imports.

import { execFileSync, spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import ts from "typescript";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));

const lint = spawnSync(".ci/node_modules/.bin/biome", ["ci", "--error-on-warnings"], { stdio: "inherit" });

/** @type {string[]} */
const patterns = JSON.parse(readFileSync("biome.json", "utf8")).files.includes;
const listing = ["ls-files", "--cached", "--others", "--exclude-standard", "*.js", "*.mjs", ":!tests"];
const sources = execFileSync("git", listing, { encoding: "utf8" })
  .split("\n")
  .filter((path) => path && !patterns.includes(`!${path}`));
const program = ts.createProgram(sources, {
  allowJs: true,
  checkJs: true,
  strict: true,
  noEmit: true,
  skipLibCheck: true,
  target: ts.ScriptTarget.ES2023,
  module: ts.ModuleKind.Preserve,
  typeRoots: [".ci/node_modules/@types"],
});
const problems = sources.flatMap((path) => ts.getPreEmitDiagnostics(program, program.getSourceFile(path)));
process.stdout.write(ts.formatDiagnostics(problems, ts.createCompilerHost({})));

process.exit(lint.status === 0 && problems.length === 0 ? 0 : 1);
