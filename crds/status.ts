import { z } from 'zod';

const condition = z.object({
  type: z.string().describe('What the condition is about, such as Ready.'),
  status: z.enum(['True', 'False', 'Unknown']).describe('Whether it holds.'),
  reason: z.string().describe('The cause, in one word.'),
  message: z.string().describe('The cause and the fix.'),
  lastTransitionTime: z.string().describe('When the status last changed.'),
  observedGeneration: z.int().optional().describe('The generation that the condition speaks of.'),
});

const common = {
  observedGeneration: z.int().optional().describe('The generation that this status speaks of.'),
  conditions: z.array(condition).optional().describe('Ready, Reconciling and Stalled.'),
};

export const publisherStatus = z.object({
  ...common,
  replicas: z.int().optional().describe('The number of pods.'),
  selector: z.string().optional().describe('The label selector of the pods.'),
});
export const flowStatus = z.object(common);
export const connectionStatus = z.object(common);

/** A column of `kubectl get`. */
export interface PrinterColumn {
  name: string;
  type: 'string' | 'integer' | 'number' | 'date';
  jsonPath: string;
  priority?: number;
}

const ready: PrinterColumn[] = [
  { name: 'Ready', type: 'string', jsonPath: '.status.conditions[?(@.type=="Ready")].status' },
  { name: 'Reason', type: 'string', jsonPath: '.status.conditions[?(@.type=="Ready")].reason' },
  { name: 'Age', type: 'date', jsonPath: '.metadata.creationTimestamp' },
];

export const printerColumns = { DataPublisher: ready, PublicationFlow: ready, IngestionConnection: ready };
