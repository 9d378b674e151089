import { parquetMetadata } from 'hyparquet';

/** The highest value of an integer column by the file's statistics, or undefined if some rows have none. */
export function highestIn(file: ArrayBuffer, column: string): number | undefined {
  let highest = 0;
  for (const { columns } of parquetMetadata(file).row_groups) {
    const chunk = columns.find(({ meta_data }) => meta_data?.path_in_schema.join() === column)?.meta_data;
    const max = chunk?.statistics?.max_value;
    if (typeof max !== 'bigint') return undefined;
    highest = Math.max(highest, Number(max));
  }
  return highest;
}
