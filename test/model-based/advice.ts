import type { World } from './world.js';

type Remedy = (world: World, ...groups: string[]) => Promise<unknown>;

/** What a user would do on reading a stall's message. It goes by the words alone, so they must name the table and the fix. */
const REMEDIES: [RegExp, Remedy][] = [
  [/Run: ((?:(?:GRANT|ALTER TABLE) [^;]+; ?)+)/, ({ source }, sql) => source.administer(sql)],
  [/\b(t\d+) has no usable key\. Add a primary key/, (world, table) => world.mendKey(table)],
  [
    /The (?:object |table \S+\/)(t\d+) .*has (?:the key|keys) .* Set another objectName, or (?:remove (?:the|its) folder|drop the table)/,
    ({ destination }, object) => destination.remove(object),
  ],
  [/sluice reload erp/, ({ pod }) => pod.command('reload', 'erp')],
];

/** Undefined for a message whose advice is unknown. */
export function remedyFor(message: string): ((world: World) => Promise<unknown>) | undefined {
  for (const [pattern, remedy] of REMEDIES) {
    const match = pattern.exec(message);
    if (match) return (world) => remedy(world, ...match.slice(1));
  }
  return undefined;
}
