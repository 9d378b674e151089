import { expect, test } from 'vitest';
import type { Setting } from '../../../../runtime/connectors/infor/source/input.js';
import { objectsOf, queryFor } from '../../../../runtime/connectors/infor/source/period.js';

const settingOf = (query: string) => ({ object: { name: 'q', query }, spec: { variables: {} } }) as Setting;
const PERIOD = "BETWEEN '1970-01-01T00:00:00.000Z' AND '1970-01-01T00:00:00.001Z'";

test.each(['item', '"item"', '[item]', 'default.item', '"default"."item"', '[default].[item] i', "infor.any('item')"])(
  'FROM %s names the object, and is given the period',
  (from) => {
    const setting = settingOf(`SELECT id FROM ${from} WHERE a OR b`);
    expect(objectsOf(setting)).toEqual(['item']);
    expect(queryFor(setting, 0, 1)).toBe(`SELECT id FROM ${from} WHERE infor.lastModified() ${PERIOD} AND (a OR b)`);
  },
);

test.each(['lastmodified', 'a.LastModified', '"lastmodified"', 'a.[lastmodified]', "infor.lastModified('a')"])(
  '%s takes the watermark',
  (date) => {
    const head = `SELECT * FROM default.[my item] a JOIN defaults b ON a.id = b.id WHERE ${date}`;
    const setting = settingOf(`${head} >= '\${WATERMARK}'`);
    expect(queryFor(setting, 0, 1)).toBe(`${head} ${PERIOD}`);
    expect(objectsOf(setting)).toEqual(['my item', 'defaults']);
  },
);

test("a row's own date does not take the watermark", () => {
  const setting = settingOf("SELECT id FROM item WHERE erp_lastmodified >= '${WATERMARK}'");
  expect(() => queryFor(setting, 0, 1)).toThrow(/must take its watermark/);
});
