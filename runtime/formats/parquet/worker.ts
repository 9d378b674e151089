import { filesOf } from './message.js';
import { serving } from '../threads.js';

const tasks = { filesOf };

export type Tasks = typeof tasks;

export default serving(tasks);
