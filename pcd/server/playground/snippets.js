// A request as a program to paste. The key is read from the environment, and never copied.

const shellWord = (text) => `'${text.replaceAll("'", "'\\''")}'`;

export function asCurl(url, body, needsKey) {
  return [
    `curl ${shellWord(url)}`,
    "-H 'Content-Type: application/json'",
    ...(needsKey ? ['-H "Authorization: Bearer $PCD_API_KEY"'] : []),
    `--data-binary ${shellWord(JSON.stringify(body))}`,
  ].join(" \\\n  ");
}

function pythonValue(value) {
  if (value === null) return "None";
  if (typeof value === "boolean") return value ? "True" : "False";
  if (Array.isArray(value)) return `[${value.map(pythonValue).join(", ")}]`;
  if (typeof value !== "object") return JSON.stringify(value);
  const pairs = Object.entries(value).map((pair) => pair.map(pythonValue).join(": "));
  return `{${pairs.join(", ")}}`;
}

export function asPython(root, body) {
  return [
    "from pcd.client import Client",
    "",
    `text = ${pythonValue(body.context)}`,
    `config = ${pythonValue(body.config ?? body.schema)}`,
    `print(Client(${pythonValue(root)}).decide(text, config)["values"])`,
  ].join("\n");
}
