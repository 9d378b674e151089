import { type ObjectStore, segmentOf } from '../../../kit/object-stores/object-store.js';

/** Readers take a table's paths for URLs or patterns, so a folder's name also avoids the signs of those. */
export const folderNameOf = (name: string): string =>
  segmentOf(name).replaceAll(/[#?:*[\]{}]/g, (sign) => `%${sign.charCodeAt(0).toString(16).toUpperCase()}`);

export const urlOf = ({ location }: ObjectStore, folder: string): string =>
  `${location.startsWith('/') ? 'file://' : ''}${location}/${folder}`;

/** Engines spell one place in several ways: `file:/a`, `file:///a` and `/a`, or `s3://a` and `s3a://a`. */
const withoutScheme = (url: string): string => url.replace(/^([a-z\d]+:)?\/+/, '').replace(/\/+$/, '');

/** The path of `url` below `root`. Undefined if it lies elsewhere. */
export function pathBelow(root: string, url: string): string | undefined {
  const [folder, path] = [`${withoutScheme(root)}/`, withoutScheme(url)];
  return path.startsWith(folder) && !path.split('/').includes('..') ? path.slice(folder.length) : undefined;
}
