import { serving } from '../threads.js';
import { filesOf } from './message.js';

const tasks = { filesOf };

export type Tasks = typeof tasks;

export default serving(tasks);
