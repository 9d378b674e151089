import { z } from 'zod';
import { GROUP, KINDS, VERSION, type Kind } from '../index.js';
import type { Rule } from '../rules.js';
import { printerColumns } from '../status.js';

/** The part of JSON Schema that the three kinds use. */
export interface Schema {
  type?: string | string[];
  title?: string;
  description?: string;
  default?: unknown;
  enum?: unknown[];
  required?: string[];
  properties?: Record<string, Schema>;
  additionalProperties?: Schema | false;
  propertyNames?: Schema;
  items?: Schema;
  anyOf?: Schema[];
  minimum?: number;
  maximum?: number;
  'x-kubernetes-validations'?: Rule[];
  'x-kubernetes-int-or-string'?: boolean;
  'x-kubernetes-preserve-unknown-fields'?: boolean;
}

/** For editors, and the source of everything else that is generated. */
export function jsonSchemaOf(kind: Kind): Schema {
  return z.toJSONSchema(KINDS[kind].schema, {
    io: 'input',
    target: 'draft-7',
    override: ({ jsonSchema }) => {
      if (jsonSchema.minimum === Number.MIN_SAFE_INTEGER) delete jsonSchema.minimum;
      if (jsonSchema.maximum === Number.MAX_SAFE_INTEGER) delete jsonSchema.maximum;
    },
  }) as Schema;
}

/** These compare a resource with its last state, which only the API server has. */
const TRANSITIONS: Partial<Record<Kind, Rule[]>> = {
  PublicationFlow: [
    {
      rule: '!has(oldSelf.spec.source.rest) || !has(oldSelf.status) || !has(oldSelf.status.lastRun) || self.spec.publisherRef.name == oldSelf.spec.publisherRef.name',
      message:
        'rows that were posted to this flow may wait in its publisher; delete the flow, which delivers them, and create it again',
      fieldPath: '.spec.publisherRef',
    },
  ],
};

export function definitionOf(kind: Kind): object {
  const { plural, shortNames } = KINDS[kind];
  const { description, properties, required } = jsonSchemaOf(kind);
  const openAPIV3Schema = {
    type: 'object',
    description,
    required: required?.includes('spec') ? ['spec'] : undefined,
    'x-kubernetes-validations': TRANSITIONS[kind],
    properties: {
      apiVersion: { type: 'string', description: 'The version of this schema.' },
      kind: { type: 'string', description: 'The kind of this resource.' },
      metadata: { type: 'object' },
      spec: structural(properties!.spec!, false),
      // Without it, kstatus takes a resource that the operator has not yet seen for a healthy one.
      status: { ...structural(properties!.status!, false), default: { observedGeneration: -1 } },
    },
  };
  const scale = {
    specReplicasPath: '.spec.replicas',
    statusReplicasPath: '.status.replicas',
    labelSelectorPath: '.status.selector',
  };
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.${GROUP}` },
    spec: {
      group: GROUP,
      scope: 'Namespaced',
      names: {
        kind,
        listKind: `${kind}List`,
        plural,
        singular: kind.toLowerCase(),
        shortNames,
        categories: ['sluice'],
      },
      versions: [
        {
          name: VERSION,
          served: true,
          storage: true,
          subresources: { status: {}, scale: kind === 'DataPublisher' ? scale : undefined },
          additionalPrinterColumns: printerColumns[kind],
          schema: { openAPIV3Schema },
        },
      ],
    },
  };
}

/** Rewrites JSON Schema into the subset that the API server takes. */
function structural(schema: Schema, inList: boolean): Schema {
  const { anyOf, properties, additionalProperties, items, propertyNames: _, ...kept } = schema;
  const node: Schema = kept;
  if (anyOf || Array.isArray(node.type)) {
    Object.assign(node, ...(anyOf ?? []));
    delete node.type;
    node['x-kubernetes-int-or-string'] = true;
  }
  if (items) node.items = structural(items, true);
  if (properties && Object.keys(properties).length > 0) {
    node.properties = Object.fromEntries(
      Object.entries(properties).map(([name, field]) => [name, structural(field, inList)]),
    );
  }
  if (additionalProperties && Object.keys(additionalProperties).length === 0) {
    node['x-kubernetes-preserve-unknown-fields'] = true;
  } else if (additionalProperties) {
    node.additionalProperties = structural(additionalProperties, inList);
  }

  // A default that the API server writes into a list item looks like drift to GitOps tools.
  if (inList) delete node.default;
  // The API server checks a default against the rules before it fills in the defaults below it.
  if (node.default && node.properties) {
    const fields = Object.entries(node.properties).filter(([, field]) => field.default !== undefined);
    node.default = Object.fromEntries(fields.map(([name, field]) => [name, field.default]));
  }
  return node;
}
