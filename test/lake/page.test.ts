import { join } from 'node:path';
import { chromium, type Browser } from 'playwright-core';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { startTestLake, type TestLake } from '../support/lake.js';
import { installed, unpack } from '../support/programs.js';

const MARKUP = '</textarea><img src=x onerror="document.title=1">';
const NOTES = `${JSON.stringify({ id: 1, [MARKUP]: MARKUP })}\n{"id":9007199254740993}`;
let lake: TestLake;
let browser: Browser;

beforeAll(async () => {
  const wanted = { program: 'chromium', folder: '/usr/lib/chromium', packages: ['chromium', 'fonts-dejavu-core'] };
  const { bin, env } = installed(wanted) ?? (await unpack(wanted));
  browser = await chromium.launch({ executablePath: join(bin, 'chromium'), env });
  lake = await startTestLake();
  const properties = { id: { type: 'integer' }, [MARKUP]: { type: 'string' } };
  await lake.register({ name: 'notes', schema: { properties }, properties: { IdentifierPaths: ['$.id'] } });
  await lake.upload('notes', NOTES);
});
afterAll(async () => {
  await browser?.close();
  await lake?.close();
});

test('the link shows objects, arrivals and query results, all as text', async () => {
  const page = await browser.newPage();
  const complaints: unknown[] = [];
  page.on('console', (message) => complaints.push(message.text())).on('pageerror', (error) => complaints.push(error));
  await page.goto(lake.pageUrl);
  expect(await page.locator('#objects td.number').allInnerTexts()).toEqual([
    '2',
    '1',
    `${Buffer.byteLength(NOTES)} B`,
    expect.any(String),
    expect.any(String),
  ]);
  expect(await page.locator('svg rect').allTextContents()).toEqual([expect.stringContaining('2 records')]);

  await page.getByRole('link', { name: 'notes' }).click();
  await page.locator('#result').waitFor();
  await page.getByLabel('Query').fill(`SELECT * FROM notes ORDER BY id -- ${MARKUP}`);
  await page.getByRole('button', { name: 'Run' }).click();
  await page.waitForURL(/ORDER/);
  expect(await page.locator('#result :is(th, td)').allInnerTexts()).toEqual([
    'id',
    MARKUP,
    '1',
    MARKUP,
    '9007199254740993',
    'null',
  ]);
  expect(await page.getByLabel('Query').inputValue()).toContain(MARKUP);

  await page.getByLabel('Query').fill('SELECT * FROM "<img>"');
  await page.keyboard.press('Control+Enter');
  expect(await page.getByRole('alert').innerText()).toContain('Unknown object <img>');
  expect(await page.locator('img').count()).toBe(0);
  expect(complaints).toEqual([]);
});

test('after a login, the figures follow the lake and an open schema stays open', async () => {
  const page = await browser.newPage({ httpCredentials: { username: lake.ionapi.saak, password: lake.ionapi.sask } });
  await page.goto(lake.url);
  await page.getByText('JSON, 2 columns').click();
  await lake.upload('stray', 'a\nb\nc');
  await page.getByText('5 records in 2 data objects').waitFor();
  expect(await page.locator('details[open] :is(dt, dd)').allInnerTexts()).toEqual([
    'id',
    'integer key',
    MARKUP,
    'string',
  ]);
  expect(await page.getByText('not in the Catalog').count()).toBe(1);
  expect(await page.content()).not.toContain(new URL(lake.pageUrl).searchParams.get('key'));
});
