import { inThreads } from '../../../formats/threads.js';
import type { Tasks } from './worker.js';

export const inThread = inThreads<Tasks>('#iceberg');
