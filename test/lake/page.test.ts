import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { chromium, type Browser, type Locator, type Page } from 'playwright-core';
import { afterAll, afterEach, beforeAll, expect, onTestFinished, test } from 'vitest';
import { startTestLake, type TestLake } from '../support/lake.js';
import { installed, unpack } from '../support/programs.js';

const MARKUP = '</textarea><img src=x onerror="document.title=1">';
const [integer, string] = [{ type: 'integer' }, { type: 'string' }];
const BIG = '9007199254740993';
let lake: TestLake;
let browser: Browser;
let page: Page;
const complaints: unknown[] = [];

beforeAll(async () => {
  const wanted = { program: 'chromium', folder: '/usr/lib/chromium', packages: ['chromium', 'fonts-dejavu-core'] };
  const { bin, env } = installed(wanted) ?? (await unpack(wanted));
  browser = await chromium.launch({ executablePath: join(bin, 'chromium'), env });
  page = await browser.newPage();
  page.on('pageerror', (error) => complaints.push(error));
  page.on('console', (message) => message.text().includes('Content Security') && complaints.push(message.text()));
  await page.clock.install();

  lake = await startTestLake();
  await lake.register({
    name: 'invoice',
    schema: { properties: { id: integer, v: integer, status: string, [MARKUP]: string, gone: { type: 'boolean' } } },
    properties: { IdentifierPaths: ['$.id'], VariationPath: '$.v', DeleteIndicator: { path: '$.gone', value: true } },
  });
  await lake.upload('invoice', `{"id":${BIG},"v":3,"gone":true}\n{"id":${BIG},"v":1,"status":"open"}\n\n`);
  await lake.upload('invoice', `{"id":${BIG},"v":2,"status":"void"}\n{"id":9007199254740992,"v":1,"gone":true}`);
  await lake.upload('invoice', [
    ...Array.from({ length: 500 }, (_, at) => ({
      id: at + 1,
      v: 1,
      status: 'open',
      [MARKUP]: at ? MARKUP.slice(11) : 'x'.repeat(2000),
    })),
    { id: 2, v: 2, status: 'paid', [MARKUP]: MARKUP.slice(11) },
  ]);
});
afterEach(() => expect(complaints).toEqual([]));
afterAll(async () => {
  await browser?.close();
  await lake?.close();
});

async function visit(url = lake.pageUrl, width = 1200) {
  await page.setViewportSize({ width, height: 800 });
  await page.goto('about:blank');
  await page.goto(url);
}

/** Moves the page's clock on until it shows what is expected. */
const refreshed = (locator: Locator) =>
  expect.poll(() => page.clock.fastForward(3000).then(() => locator.allInnerTexts()));
const texts = (selector: string) => expect.poll(() => page.locator(selector).allInnerTexts());
const button = (name: string) => page.getByRole('button', { name, exact: true });
const box = () => page.getByLabel('Query', { exact: true });
const figuresOf = (name: string) =>
  page.locator('#objects tbody', { has: page.getByRole('rowheader', { name }) }).locator('.number:nth-child(-n+6)');
const hasFocus = (locator: Locator) => locator.evaluate((element) => element === document.activeElement);

async function run(sql: string) {
  await box().fill(sql);
  await Promise.all([page.waitForResponse(/results$/), page.keyboard.press('Control+Enter')]);
}

async function tabTo(locator: Locator) {
  await locator.waitFor();
  for (let presses = 0; !(await hasFocus(locator)); presses++) {
    expect(presses).toBeLessThan(20);
    await page.keyboard.press('Tab');
  }
}

test('the login form says what is wrong, takes keys or the .ionapi file, and logging out ends the session', async () => {
  await visit(`${lake.url}/#key=old`);
  await texts('[role=alert]').toEqual([expect.stringContaining('expired')]);
  await page.getByLabel('Access key').fill(lake.ionapi.saak);
  await page.getByLabel('Secret key').fill('wrong');
  await page.keyboard.press('Enter');
  await texts('[role=alert]').toEqual([expect.stringContaining("not this lake's")]);
  await page.getByLabel('Secret key').fill(`${lake.ionapi.sask} `);
  const [request] = await Promise.all([page.waitForRequest(/overview/), page.keyboard.press('Enter')]);
  const headers = { authorization: request.headers().authorization };
  const statusOf = async (path: string) => (await fetch(lake.url + path, { headers })).status;
  expect([await statusOf('/page/overview'), await statusOf('/LOCAL_DEV/DATAFABRIC/compass/v2/ping')]).toEqual([
    200, 401,
  ]);
  await button('Log out').click();

  const choose = (text: string) =>
    page
      .getByLabel('.ionapi file')
      .setInputFiles({ name: 'my.ionapi', mimeType: 'text/plain', buffer: Buffer.from(text) });
  await choose('not JSON');
  expect(await statusOf('/page/overview')).toBe(401);
  await texts('[role=alert]').toEqual([expect.stringContaining('my.ionapi is not an .ionapi file')]);
  await choose(JSON.stringify(lake.ionapi));
  await page.getByText('505 records in 3 data objects').waitFor();
  expect(page.url()).toBe(`${lake.url}/`);
});

test('by keyboard alone, a row opens its history with the changes marked, and a deleted one is found', async () => {
  await visit();
  await refreshed(figuresOf('invoice')).toEqual(['500', '2', '505', '3']);
  await tabTo(button('2 deleted from invoice'));
  await page.keyboard.press('Enter');
  await texts('#result td:nth-child(2).number').toHaveLength(2);
  await page.keyboard.press('Control+End');
  await page.keyboard.type(' ORDER BY id');
  await Promise.all([page.waitForResponse(/results$/), page.keyboard.press('Control+Enter')]);
  await tabTo(button('History of 9007199254740992'));
  await page.keyboard.press('ArrowDown');
  await page.keyboard.press('Enter');
  await texts('dialog h3').toEqual(
    ['Deleted version 3', 'Changed version 2', 'Created version 1'].map((start) => expect.stringContaining(start)),
  );
  await texts('dialog :is(del, ins)').toEqual(['open', 'void']);
  await page.keyboard.press('Escape');
  await expect.poll(() => hasFocus(button(`History of ${BIG}`))).toBe(true);
});

test('only rows that are records have a history, whichever columns are selected', async () => {
  await visit();
  await run("SELECT upper(i.status) AS s FROM default.invoice i JOIN invoice j ON j.id = 1 WHERE i.status = 'paid'");
  await texts('#result :is(th, tbody td)').toEqual(['s', 'History', 'PAID']);
  await button('History of 2').click();
  await texts('dialog :is(del, ins)').toEqual(['open', 'paid']);
  await button('Close').click();
  await run('SELECT count(*) AS n FROM invoice');
  await texts('#result :is(th, td)').toEqual(['n', '500']);
  await run('SELECT DISTINCT status FROM invoice ORDER BY 1');
  await texts('#result td').toEqual(['open', 'paid']);
});

test('every run is sent, however long; a fault is pointed at; and values stay text', async () => {
  await visit();
  const sql = `SELECT uuid() AS u, * FROM invoice WHERE id = 2 -- ${'long '.repeat(3000)}`;
  await run(sql);
  const cells = page.locator('#result tbody td');
  const first = await cells.nth(1).innerText();
  await texts('#result tbody td').toEqual(['History', first, '2', '2', 'paid', MARKUP.slice(11), 'null']);
  await button('Run').click();
  await expect.poll(() => cells.nth(1).innerText()).not.toBe(first);
  expect([await page.locator('img').count(), page.url()]).toEqual([0, `${lake.url}/`]);

  await run('SELECT id\nFROM invoice WHERE = 1');
  await texts('[role=alert], #result').toEqual([expect.stringContaining('Line 2, column 20')]);
  expect(await box().evaluate((area: HTMLTextAreaElement) => area.value.slice(area.selectionStart))).toBe('= 1');

  // More than run at a time, so the last query answers only if stopping ends them.
  await box().fill('SELECT sum(hash(range)) FROM range(1000000000000000)');
  for (let round = 0; round < 2; round++) {
    await button('Run').click();
    await button('Stop').click();
  }
  await run('SELECT 1 AS one');
  await texts('#result td').toEqual(['1']);
});

test('arriving data updates the figures, and leaves focus, selection, scrolling and typing alone', async () => {
  await visit();
  await run('SELECT * FROM invoice ORDER BY id');
  const rows = page.getByRole('region', { name: 'Result' });
  await rows.evaluate((element) => element.scrollTo(0, 900));
  await box().fill('SELECT half');
  await button('JSON, 5 fields').click();
  await page.getByText('delete indicator').selectText();
  await button('invoice').focus();

  await lake.upload('a_stray', 'a\n\nb');
  await refreshed(page.locator('#objects .schema')).toEqual(['not in the Catalog', 'JSON, 5 fields']);
  expect({
    focus: await hasFocus(button('invoice')),
    selected: await page.evaluate(() => String(getSelection())),
    scrolled: await rows.evaluate((element) => element.scrollTop),
    typed: await box().inputValue(),
    figures: await figuresOf('a_stray').allInnerTexts(),
  }).toEqual({
    focus: true,
    selected: 'delete indicator',
    scrolled: 900,
    typed: 'SELECT half',
    figures: ['–', '–', '2', '1'],
  });
});

test('records are counted as Compass reads them, and nested keys are marked and can be followed', async () => {
  await lake.upload('notes', 'a,b\n1,"x\ny"\n2,"x\ny"\n');
  const corrupt = await lake.upload('notes', 'other,header\n3,4\n');
  await lake.register({
    name: 'notes',
    type: 'DSV',
    schema: { dialect: { headerLine: 1 }, properties: { a: integer, b: string } },
  });
  const schema = { properties: { head: { type: 'object', properties: { no: string } } } };
  await lake.register({ name: 'nested', schema, properties: { IdentifierPaths: ['$.head.no'] } });
  const head = String.raw`{"no":"it's \"1\"","n":1.10,"n":2}`;
  await lake.upload('nested', `{"head":${head}}`);
  await visit();
  await refreshed(page.locator('.fault')).toEqual([expect.stringContaining(corrupt)]);
  await lake.request(`/DATAFABRIC/datalake/v2/dataobjects/markcorrupt?filter=dl_id eq '${corrupt}'`, { method: 'PUT' });
  await refreshed(figuresOf('notes')).toEqual(['2', '0', '2', '2 (1 corrupt)']);

  await button('nested').click();
  await texts('#result tbody td').toEqual(['History', head]);
  await page.locator('tbody', { hasText: 'nested' }).getByRole('button', { name: 'JSON' }).click();
  await texts('.definition :is(dt, dd)').toEqual(['head', 'object', 'head.no', 'string key']);
  await page.getByLabel('head.no').fill(`it's "1"`);
  await page.keyboard.press('Enter');
  await texts('dialog dd').toEqual([head]);
});

test('a key is found as a result spells it', async () => {
  const properties = { code: string, day: { type: 'string', format: 'date-time' }, rate: { type: 'number' } };
  const IdentifierPaths = ['$.code', '$.day', '$.rate'];
  await lake.register({ name: 'rates', schema: { properties }, properties: { IdentifierPaths } });
  const key = { code: '1.50', day: '2026-01-02T03:04:05.000Z', rate: 10.5 };
  await lake.upload('rates', [key, { ...key, code: '1.5' }, { ...key, rate: 10.125 }]);
  await visit();
  await page.locator('tbody', { hasText: 'rates' }).getByRole('button', { name: 'JSON' }).click();
  for (const [name, value] of Object.entries(key)) await page.getByLabel(name, { exact: true }).fill(String(value));
  await page.keyboard.press('Enter');
  await texts('dialog dd').toEqual(['1.50', key.day, '10.5']);
});

test('the download has every row, and keeps text and digits from a spreadsheet', async () => {
  await visit();
  await run(`SELECT id AS "=id", '=1+1' a, '007' b, 'MAR1' c, '12 Main St; "é"' d, '' e, NULL f, -1.50 g, ${BIG} h,
    DATE '2026-01-02' i, 'true' j FROM invoice ORDER BY id`);
  await button('Show more').click();
  await page.getByText('400 of 500 shown').waitFor();
  const [download] = await Promise.all([page.waitForEvent('download'), button('Download CSV').click()]);
  const rest = `'=1+1,'007,'MAR1,"12 Main St; ""é""","",,-1.50,'${BIG},2026-01-02,'true`;
  const lines = Array.from({ length: 500 }, (_, at) => `${at + 1},${rest}\r\n`);
  expect(download.suggestedFilename()).toBe('invoice.csv');
  expect(readFileSync(await download.path(), 'utf8')).toBe(`\uFEFF'=id,a,b,c,d,e,f,g,h,i,j\r\n${lines.join('')}`);
});

test('at the width of a phone nothing is cut off, labels can be read, and the header stays', async () => {
  await visit(lake.pageUrl, 390);
  await refreshed(figuresOf('invoice')).toContain('500');
  const boxesOf = (selector: string) =>
    page.locator(selector).evaluateAll((all) => all.map((each) => each.getBoundingClientRect().toJSON() as DOMRect));
  const overflowing = (selector: string) =>
    page
      .locator(selector)
      .evaluateAll(
        (all) =>
          all.filter((each) => each.scrollWidth > each.clientWidth || each.getBoundingClientRect().right > 390).length,
      );
  const [label] = await boxesOf('.times span');
  expect(label.height).toBeGreaterThanOrEqual(12);

  await run('SELECT * FROM invoice ORDER BY id');
  await page.locator('#result').waitFor();
  expect(await overflowing('html, #objects tbody :is(th, td), .times')).toBe(0);
  await page.locator('#result tbody summary').click();
  expect(await page.locator('#result details[open] div').innerText()).toBe('x'.repeat(2000));
  expect(Math.max(...(await boxesOf('#result th')).map(({ width }) => width))).toBeLessThan(390);
  await page.locator('.rows').evaluate((element) => element.scrollTo(0, 3000));
  const [frame, header] = await boxesOf('.rows, #result th');
  expect(header.top - frame.top).toBeCloseTo(1, 0);

  await button('History of 1').click();
  await page.locator('dialog summary').click();
  expect(await overflowing('dialog')).toBe(0);
});

test('an empty lake tells the next step, and one that does not answer shows so until it is back', async () => {
  const empty = await startTestLake();
  onTestFinished(() => empty.close());
  await visit(empty.url);
  await page.getByLabel('Access key').fill(empty.ionapi.saak);
  await page.getByLabel('Secret key').fill(empty.ionapi.sask);
  await button('Log in').click();
  await page.getByText('sluice run -f').waitFor();

  const state = page.locator('#summary, .pulse, .banner, .steps');
  await page.context().setOffline(true);
  await empty.upload('first', [{}]);
  await refreshed(state).toContain('Offline');
  await page.context().setOffline(false);
  await refreshed(state).toEqual(['1 record in 1 data object, 3 B', 'Live']);
  await empty.close();
  await refreshed(state).toEqual([expect.any(String), 'Offline', expect.stringContaining('figures are from')]);
});
