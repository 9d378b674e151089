// The usual way to read changes in Node.js. Plain JavaScript, so that no compiler is timed with it.
import { createWriteStream } from 'node:fs';
import { createGzip } from 'node:zlib';
import { LogicalReplicationService, PgoutputPlugin } from 'pg-logical-replication';

const [connectionString, name, rows, file] = process.argv.slice(2);
const gzip = createGzip({ level: 1 });
gzip.pipe(createWriteStream(file)).on('close', () => process.exit());

let [left, lines] = [Number(rows), ''];
const service = new LogicalReplicationService(
  { connectionString },
  { acknowledge: { auto: false, timeoutSeconds: 10 } },
);
service.on('data', (_, message) => {
  if (!message.new) return;
  lines += `${JSON.stringify(message.new)}\n`;
  if (--left === 0) gzip.end(lines);
  else if (lines.length > 2 ** 18) {
    gzip.write(lines);
    lines = '';
  }
});
await service.subscribe(new PgoutputPlugin({ protoVersion: 1, publicationNames: [name] }), name);
