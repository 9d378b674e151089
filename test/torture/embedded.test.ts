import { tortureSuite } from './suite.js';

tortureSuite('embedded');
