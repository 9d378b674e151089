import { randomBytes } from 'node:crypto';
import { absent } from '../../../operator/kube/api.js';
import { type ApiKind, pathOf } from '../../../operator/kube/kinds.js';
import { api, createNamespace, kubectl } from './cluster.js';

export const USABLE = { labels: { 'sluice.dev/use': 'true' } };

/** A namespace of a test's own, under the restricted Pod Security Standard. */
export class Namespace {
  private constructor(readonly name: string) {}

  static async create(prefix: string) {
    const namespace = new Namespace(`${prefix}-${randomBytes(3).toString('hex')}`);
    await createNamespace(namespace.name);
    return namespace;
  }

  async apply(...manifests: any[]) {
    for (const manifest of manifests) {
      await api.apply({ ...manifest, metadata: { ...manifest.metadata, namespace: this.name } });
    }
  }

  get = (kind: ApiKind, name: string) => api.get<any>(pathOf(kind, this.name, name));
  list = async (kind: ApiKind, selector?: string) => (await api.list<any>(pathOf(kind, this.name), selector)).items;
  patch = (kind: ApiKind, name: string, body: object) => api.merge<any>(pathOf(kind, this.name, name), body);
  delete = (kind: ApiKind, name: string, body = {}) => api.call('DELETE', pathOf(kind, this.name, name), { body });
  kubectl = (...args: string[]) => kubectl('-n', this.name, ...args);

  annotate = (kind: ApiKind, name: string, action: string, token: string) =>
    this.patch(kind, name, { metadata: { annotations: { [`sluice.dev/${action}`]: token } } });

  /** A condition, if it speaks of the present generation. */
  async condition(kind: ApiKind, name: string, type = 'Ready') {
    const { metadata, status } = await this.get(kind, name);
    const current = status?.observedGeneration === metadata.generation;
    return current ? status.conditions.find((condition: any) => condition.type === type) : undefined;
  }

  pods = (publisher = 'main') => this.list('Pod', `sluice.dev/publisher=${publisher}`);

  /** Changes when a pod is replaced or its container restarts. */
  async incarnations() {
    return (await this.pods()).map((pod) => `${pod.metadata.uid}/${pod.status.containerStatuses?.[0].restartCount}`);
  }

  async plan() {
    return Buffer.from((await this.get('Secret', 'sluice-main')).data['plan.yaml'], 'base64').toString();
  }

  /** The Events about this namespace's objects, wherever they are recorded. */
  async events(reason: string) {
    const fieldSelector = `regarding.namespace=${this.name},reason=${reason}`;
    return (await api.call<any>('GET', pathOf('Event'), { query: { fieldSelector } })).items;
  }

  exists = async () => Boolean(await api.get(`/api/v1/namespaces/${this.name}`));
  remove = () => api.call('DELETE', `/api/v1/namespaces/${this.name}`).catch(absent);
}
