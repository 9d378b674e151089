import { databases } from '../kit/database/connector.js';
import { Connectors } from '../model/connector.js';
import { files } from './files/index.js';
import { http } from './http/index.js';
import { hub } from './hub/index.js';
import { iceberg } from './iceberg/index.js';
import { infor, inforGateway } from './infor/index.js';
import { kinesis } from './kinesis/index.js';
import { mysql } from './mysql/index.js';
import { postgres } from './postgres/index.js';
import { sqlite } from './sqlite/index.js';

export const connectors = new Connectors([
  databases({ postgres, mysql, sqlite }),
  files,
  iceberg,
  infor,
  kinesis,
  http({ infor: inforGateway }),
  hub,
]);
