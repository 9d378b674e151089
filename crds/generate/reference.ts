import { API_VERSION, KINDS, type Kind } from '../index.js';
import { jsonSchemaOf, type Schema } from './definitions.js';

const INTRODUCTION = `# Reference

<!-- Written by \`npm run generate\` from the schemas in crds/. -->

All three kinds have \`apiVersion: ${API_VERSION}\` and are namespaced. References stay inside their namespace.
Unknown fields are errors. \`kubectl explain\` shows the same descriptions.

| Type | Written as |
|---|---|
| duration | \`500ms\`, \`30s\`, \`10m\`, \`1h30m\`, \`7d\` |
| size | a Kubernetes quantity of bytes: \`500k\`, \`5M\`, \`10Gi\` |
| Secret key | \`{name: erp, key: url}\`. White space around the value is dropped |
| reference | \`{name: erp}\` |
`;

/** Fields whose keys are alternatives get a table for each. */
const CHOICES = ['PublicationFlow.spec.source', 'PublicationFlow.spec.destination', 'IngestionConnection.spec'];

export function reference(): string {
  const kinds = (Object.keys(KINDS) as Kind[]).flatMap((kind) => {
    const { description, properties } = jsonSchemaOf(kind);
    const { plural, shortNames } = KINDS[kind];
    return [
      `## ${kind}\n\n${description} List them with \`kubectl get ${plural}\` or \`${shortNames.join()}\`.\n`,
      ...sections(`${kind}.spec`, properties!.spec!),
      ...sections(`${kind}.status`, properties!.status!),
    ];
  });
  return [INTRODUCTION, ...kinds].join('\n');
}

function sections(path: string, schema: Schema): string[] {
  const heading = `### ${path}\n\n${schema.description}\n`;
  if (CHOICES.includes(path)) {
    return [
      heading,
      ...Object.entries(schema.properties!).flatMap(([name, choice]) => sections(`${path}.${name}`, choice)),
    ];
  }
  const fields = fieldsOf(schema, path);
  const rows = fields.map(({ name, field, required }) => {
    const cells = [`\`${name}\``, typeOf(name, field), required ? 'required' : defaultOf(field), field.description];
    return `| ${cells.join(' | ')} |\n`;
  });
  const rules = [{ name: '', field: schema }, ...fields]
    .filter(({ name }) => !CHOICES.includes(`${path}.${name}`))
    .flatMap(({ name, field }) =>
      ((field.items ?? field)['x-kubernetes-validations'] ?? []).map(({ message, fieldPath = '' }) => {
        const blamed = `${name}${fieldPath}`.replace(/^\./, '');
        return `- ${blamed && `\`${blamed}\`: `}${message}\n`;
      }),
    );
  return [
    heading,
    `| Field | Type | Default | Description |\n|---|---|---|---|\n${rows.join('')}`,
    ...(rules.length > 0 ? [`Rules:\n\n${rules.join('')}`] : []),
    ...fields.flatMap(({ name, field }) =>
      CHOICES.includes(`${path}.${name}`) ? sections(`${path}.${name}`, field) : [],
    ),
  ];
}

function fieldsOf(schema: Schema, section: string, prefix = ''): { name: string; field: Schema; required: boolean }[] {
  return Object.entries(schema.properties ?? {}).flatMap(([key, field]) => {
    const name = prefix + key;
    const self = { name, field, required: schema.required?.includes(key) ?? false };
    if (name.endsWith('Ref') || CHOICES.includes(`${section}.${name}`)) return [self];
    return [self, ...fieldsOf(field.items ?? field, section, field.items ? `${name}[].` : `${name}.`)];
  });
}

function typeOf(name: string, field: Schema): string {
  if (name.endsWith('Ref')) return name.endsWith('SecretRef') ? 'Secret key' : 'reference';
  if (field.title) return field.title;
  if (field.enum) return field.enum.map((value) => `\`${String(value)}\``).join(', ');
  if (field.items) return field.items.type === 'object' ? 'list' : `list of ${typeOf('', field.items)}`;
  if (field.propertyNames) return 'map';
  return field.maximum ? `integer (${field.minimum} to ${field.maximum})` : String(field.type);
}

function defaultOf(field: Schema): string {
  return field.default === undefined || typeof field.default === 'object'
    ? ''
    : `\`${String(field.default as string)}\``;
}
