/** Makes each value once for the whole process, so that the flows of one server share tokens, sockets and quotas. */
export function sharedBy<T>(): (key: unknown[], create: () => T) => T {
  const values = new Map<string, T>();
  return (key, create) => {
    const id = JSON.stringify(key);
    if (!values.has(id)) values.set(id, create());
    return values.get(id)!;
  };
}
