import { rewriteParts } from '../../../formats/parquet/read/part.js';
import { decodeRecords } from '../../../formats/parquet/read/records.js';
import { serving } from '../../../formats/threads.js';
import { encodeRecords } from '../../../formats/parquet/write/records.js';
import { contest } from '../positions/contest.js';
import { decodeDeletes, encodeDeletes } from '../positions/deletes.js';
import { segmentOf } from '../positions/keys.js';

const tasks = { encodeRecords, decodeRecords, rewriteParts, encodeDeletes, decodeDeletes, segmentOf, contest };

export type Tasks = typeof tasks;

export default serving(tasks);
