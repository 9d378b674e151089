import { Random } from './random.js';

export type StoreKind = 'embedded' | 'shared';

/** Which source goes to which destination in the round of that number, from 1, and on which store. */
export function pairing<Source, Destination>(
  seed: string,
  round: number,
  sources: Source[],
  destinations: Destination[],
) {
  const shuffled = <Item>(items: Item[], name: string) => {
    const deck = new Random(`${seed}/${name}`).deck(items);
    return items.map(() => deck.next().value);
  };
  const [from, to] = [shuffled(sources, 'sources'), shuffled(destinations, 'destinations')];
  // Both lists go round, and one slips a place whenever they begin together. So every pair comes once before any comes again.
  let period = to.length;
  while (period % from.length > 0) period += to.length;
  const [first, end] = [round - 1, round].map((each) => Math.ceil((each * destinations.length) / 2));
  const routes = Array.from({ length: end - first }, (_, index) => ({
    source: from[(first + index) % from.length],
    destination: to[(first + index + Math.floor((first + index) / period)) % to.length],
  }));
  // Two rounds use every destination, and the next two give each the other store.
  const store: StoreKind = round % 4 < 2 ? 'embedded' : 'shared';
  return { routes, store };
}
