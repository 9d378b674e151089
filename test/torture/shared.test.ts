import { tortureSuite } from './suite.js';

tortureSuite('shared');
