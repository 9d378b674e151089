import { mariadbLog } from './mariadb.js';
import { modelSuite } from './suite.js';

modelSuite(mariadbLog, [0, 1]);
