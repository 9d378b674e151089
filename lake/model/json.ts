/**
 * The members of a valid JSON object, each value as the text it was written with. A parser would round numbers, and
 * drop or refuse a key that is repeated inside a value.
 */
export function membersOf(object: string): Map<string, string> {
  const members = new Map<string, string>();
  let [depth, start, colon] = [0, 1, 0];
  for (let at = 1; at < object.length; at++) {
    const character = object[at];
    if (character === '"') at = closingQuote(object, at);
    else if (character === '{' || character === '[') depth++;
    else if (depth > 0) depth -= character === '}' || character === ']' ? 1 : 0;
    else if (character === ':') colon = at;
    else if ((character === ',' || character === '}') && colon > start) {
      members.set(JSON.parse(object.slice(start, colon)) as string, object.slice(colon + 1, at).trim());
      start = at + 1;
    }
  }
  return members;
}

function closingQuote(json: string, opening: number): number {
  let at = opening + 1;
  while (at < json.length && json[at] !== '"') at += json[at] === '\\' ? 2 : 1;
  return at;
}
