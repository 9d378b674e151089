import { z } from 'zod';

export const pod = z.strictObject({
  serviceAccountName: z.string().optional().describe('The service account of the pods.'),
  labels: z.record(z.string(), z.string()).optional().describe('Further labels of the pods.'),
});
