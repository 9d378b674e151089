// The usual way to read a binary log in Node.js. Plain JavaScript, so that no compiler is timed with it.
import { createWriteStream } from 'node:fs';
import { createGzip } from 'node:zlib';
import ZongJi from '@vlasky/zongji';

const [url, filename, position, rows, file] = process.argv.slice(2);
const gzip = createGzip({ level: 1 });
gzip.pipe(createWriteStream(file)).on('close', () => process.exit());

let [left, lines] = [Number(rows), ''];
const { hostname: host, port, username: user, password } = new URL(url);
const zongji = new ZongJi({ host, port: Number(port), user, password, dateStrings: true });
zongji.on('error', (error) => {
  throw error;
});
zongji.on('binlog', (event) => {
  if (!event.rows) return;
  for (const row of event.rows) lines += `${JSON.stringify(row)}\n`;
  if ((left -= event.rows.length) === 0) gzip.end(lines);
  else if (lines.length > 2 ** 18) {
    gzip.write(lines);
    lines = '';
  }
});
zongji.start({ filename, position: Number(position), serverId: 99, includeEvents: ['tablemap', 'writerows'] });
