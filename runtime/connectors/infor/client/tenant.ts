import type { ConnectionSpec, SecretRef } from '../../../../crds/index.js';
import { Meter, type OnWait } from '../../../model/allowance.js';
import type { Resolver } from '../../../model/context.js';
import { validUrl } from '../../../kit/http/faults.js';
import { Stalled } from '../../../model/errors.js';
import { BatchIngestion } from './batch-ingestion.js';
import { Catalog } from './catalog.js';
import { Compass } from './compass.js';
import { type IonApi, parseIonApi } from './ionapi.js';
import { Messaging } from './messaging.js';
import { Network } from '../../../kit/http/network.js';
import { OAuth1 } from './oauth1.js';
import { type Grant, OAuth2 } from '../../../kit/http/oauth2.js';
import { CATALOG, GATEWAY_PATHS, INGESTION_LOGICAL_ID, STREAMING } from './protocol.js';
import { rationOf } from './ration.js';
import { Retrieval } from './retrieval.js';
import { Service } from './service.js';
import { StreamingIngestion } from './streaming-ingestion.js';

export type InforSpec = NonNullable<ConnectionSpec['infor']>;
type Settings = NonNullable<InforSpec['catalog']>;

/** The services of an `infor` connection. Asking for one dials nothing, and throws `Stalled` if its settings fall short. */
export class Tenant {
  private readonly sessions = new Set<OAuth2>();

  constructor(
    readonly spec: InforSpec,
    private readonly resolver: Resolver,
    readonly meter = new Meter(spec.dailyCalls),
  ) {}

  /** The same tenant for work that nobody asked for. Each of its calls waits for the allowance. */
  routine(onWait: OnWait = () => undefined): Tenant {
    return new Tenant(this.spec, this.resolver, new Meter(this.spec.dailyCalls, onWait));
  }

  /** Has the credentials of the services so far tried at once, however often they were refused. */
  tryAgain(): void {
    for (const session of this.sessions) session.tryAgain();
  }

  isLocalLake(): boolean {
    const ref = this.reading().ionApiSecretRef;
    return ref !== undefined && isLocal(this.ionApi(ref));
  }

  /** Identifies the tenant by its Catalog, which every flow into it uses. */
  address(): string[] {
    const { url, tenant } = this.service('the Data Catalog', 'catalog', this.spec.catalog ?? {}).endpoint;
    return [new URL(url).host, tenant];
  }

  catalog(): Catalog {
    const { catalog } = this.spec;
    const url = trimmed(catalog?.url, CATALOG.onPremisesSuffix, '/object');
    const onPremises = trimmed(catalog?.url)?.endsWith(CATALOG.onPremisesSuffix);
    const service = this.service('the Data Catalog', 'catalog', { ...catalog, url });
    return new Catalog(service, onPremises ? CATALOG.onPremisesSuffix : '/object');
  }

  messaging(): Messaging {
    const { messaging, logicalId } = this.spec;
    const url = trimmed(messaging?.url, '/service');
    const service = this.service('the ION Messaging Service', 'messaging', { ...messaging, url });
    return new Messaging(service, messaging?.logicalId ?? logicalId, messaging?.localLogicalId ?? 'lid://default');
  }

  batchIngestion(): BatchIngestion {
    const { batchIngestion } = this.spec;
    const url = trimmed(batchIngestion?.url, '/dataobjects');
    const service = this.service('Batch Ingestion', 'batchIngestion', { ...batchIngestion, url });
    return new BatchIngestion(service, this.ingestionLogicalId());
  }

  streamingIngestion(): StreamingIngestion {
    const service = this.service('Streaming Ingestion', 'streamingIngestion', this.spec.streamingIngestion!);
    return new StreamingIngestion(service, this.ingestionLogicalId());
  }

  /** How long a streamed record may stay unreadable. */
  streamingDelayMs(): number {
    const ref = this.reading().ionApiSecretRef;
    return (ref && this.ionApi(ref).streamingDelayMs) ?? STREAMING.visibilityDelayMs;
  }

  retrieval(version: 1 | 2 = 2): Retrieval {
    const service = this.service('the Data Lake', version === 1 ? 'retrievalV1' : 'retrieval', this.reading());
    return new Retrieval(service, version);
  }

  compass(): Compass {
    return new Compass(this.service('Compass', 'compass', this.reading()));
  }

  /** The API gateway, for the APIs of the applications behind it. */
  gateway(): Service {
    return this.service('the API gateway', 'gateway', {});
  }

  /** Reading has no settings of its own. It falls back on the credentials of batch ingestion, in the same suite. */
  private reading(): Settings {
    return { ionApiSecretRef: this.spec.ionApiSecretRef ?? this.spec.batchIngestion?.ionApiSecretRef };
  }

  private ingestionLogicalId(): string {
    const { logicalId } = this.spec;
    if (INGESTION_LOGICAL_ID.test(logicalId)) return logicalId;
    throw new Stalled(
      'InvalidLogicalId',
      `Data Lake ingestion refuses the logical ID ${logicalId}. Set logicalId to three parts, none of them "infor", ` +
        'such as lid://acme.erp.prod. The ID of an IMS connection point belongs in messaging.logicalId.',
    );
  }

  private service(name: string, key: keyof typeof GATEWAY_PATHS | 'streamingIngestion', settings: Settings): Service {
    const { oauth1, ionApiSecretRef = this.spec.ionApiSecretRef } = settings;
    const network = Network.of(this.spec, this.resolver);
    if (oauth1) {
      const tenant = this.spec.tenantId ?? (ionApiSecretRef && this.ionApi(ionApiSecretRef).tenant);
      if (!tenant) throw new Stalled('TenantMissing', `${key}.oauth1 needs the tenant. Set tenantId.`);
      if (!settings.url) throw new Stalled('WrongUrl', `${key}.oauth1 needs the server's URL. Set ${key}.url.`);
      const secret = (ref: SecretRef): string => this.resolver.secret(ref).trim();
      const consumer = { key: secret(oauth1.consumerKeySecretRef), secret: secret(oauth1.secretKeySecretRef) };
      const credentials = new OAuth1(consumer, oauth1.signatureMethod);
      const ration = rationOf(tenant, key, this.meter, false);
      return new Service({ name, url: validUrl(settings.url, `${key}.url`), tenant, credentials, network, ration });
    }
    if (!ionApiSecretRef) {
      const orElse = key === 'catalog' || key === 'messaging' ? `, or else ${key}.oauth1` : '';
      throw new Stalled('OAuth2Required', `OAuth 2.0 is needed for ${name}. Set ionApiSecretRef${orElse}.`);
    }
    const file = this.ionApi(ionApiSecretRef);
    const derived = key === 'streamingIngestion' ? '' : file.gateway + GATEWAY_PATHS[key];
    const tenant = this.spec.tenantId ?? file.tenant;
    const credentials = OAuth2.shared(network, grantOf(file));
    this.sessions.add(credentials);
    return new Service({
      name,
      url: validUrl(settings.url ?? derived, `${key}.url`),
      tenant,
      credentials,
      network,
      ration: rationOf(tenant, key, this.meter, !isLocal(file)),
      headers: key === 'messaging' ? { 'X-ClientId': file.clientId } : undefined,
    });
  }

  private ionApi(ref: SecretRef): IonApi {
    return parseIonApi(this.resolver.secret(ref), `The key ${ref.key} of the Secret ${ref.name}`);
  }
}

const isLocal = (file: IonApi): boolean => file.streamingDelayMs !== undefined;

/** People copy a URL with or without its last slash, and with or without the call at its end. */
function trimmed(url: string | undefined, ...endings: string[]): string | undefined {
  const bare = url?.replace(/\/+$/, '');
  const ending = endings.find((candidate) => bare?.endsWith(candidate));
  return ending ? bare?.slice(0, -ending.length) : bare;
}

function grantOf({ tokenUrl, clientId, clientSecret, serviceAccount, scope, tenant }: IonApi): Grant {
  const grant_type = serviceAccount ? 'password' : 'client_credentials';
  const fix = `Download the .ionapi file again${serviceAccount ? '' : ', with a service account'}.`;
  return {
    tokenUrl,
    clientId,
    clientSecret,
    fields: { grant_type, ...serviceAccount, ...(scope && { scope }) },
    fix,
    tenant,
  };
}
