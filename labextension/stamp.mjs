// Builds are not byte-identical, so a bundle counts as fresh when it was built from these very sources.
import { createHash } from "node:crypto";
import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";

const STAMP = "bundle.sha256";
const SOURCES = ["src", "style", "package.json", "package-lock.json", "tsconfig.json"];
const BUNDLES = [
  "prebuilt",
  ...["explorer", "document"].map((name) => `../jupyter_varshape/ui/static/${name}.js`),
];

function filesAt(path) {
  if (!statSync(path).isDirectory()) return [path];
  return readdirSync(path).flatMap((name) => filesAt(`${path}/${name}`));
}

const hash = createHash("sha256");
for (const path of [...SOURCES, ...BUNDLES].flatMap(filesAt).sort()) {
  hash.update(`${path}\0${readFileSync(path, "utf8").replaceAll("\r\n", "\n")}\0`);
}
const digest = hash.digest("hex");

if (process.argv[2] === "write") {
  writeFileSync(STAMP, `${digest}\n`);
} else if (readFileSync(STAMP, "utf8").trim() !== digest) {
  console.error("The committed bundle is stale. Run `npm run build` in labextension/ and commit the result.");
  process.exit(1);
}
